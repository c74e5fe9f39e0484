// Command otlpreceiver runs the OpenTelemetry Collector's OTLP receiver, without the rest of the
// Collector, for tests. It prints each request that it accepts as one line of OTLP JSON.
//
// It is a separate module, so that the main go.mod does not depend on the Collector.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
)

func main() {
	grpcAddr := flag.String("grpc", "127.0.0.1:0", "address for OTLP over gRPC")
	httpAddr := flag.String("http", "127.0.0.1:0", "address for OTLP over HTTP")
	flag.Parse()
	if err := start(context.Background(), *grpcAddr, *httpAddr); err != nil {
		log.Fatal(err)
	}
	log.Print("ready")
	select {}
}

func start(ctx context.Context, grpcAddr, httpAddr string) error {
	factory := otlpreceiver.NewFactory()
	config := factory.CreateDefaultConfig()
	err := confmap.NewFromStringMap(map[string]any{
		"protocols::grpc::endpoint": grpcAddr, "protocols::http::endpoint": httpAddr,
	}).Unmarshal(config)
	if err != nil {
		return err
	}
	printer, err := consumer.NewTraces(printTraces)
	if err != nil {
		return err
	}
	settings := receiver.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: componenttest.NewNopTelemetrySettings()}
	traces, err := factory.CreateTraces(ctx, settings, config, printer)
	if err != nil {
		return err
	}
	return traces.Start(ctx, componenttest.NewNopHost())
}

func printTraces(_ context.Context, traces ptrace.Traces) error {
	line, err := new(ptrace.JSONMarshaler).MarshalTraces(traces)
	if err == nil {
		_, err = fmt.Printf("%s\n", line)
	}
	return err
}
