package devserver

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os/exec"
	"strings"
	"syscall"

	"github.com/qdrant/go-client/qdrant"
	"google.golang.org/grpc"
)

const qdrantImage = "qdrant/qdrant:v1.19.0"

// Qdrant is the qdrant on PATH, else its Docker image, else tests/fakeqdrant. Its
// address is the gRPC port. With takes QDRANT__ environment variables, which
// the fake ignores.
var Qdrant = Kind{
	name:      "qdrant",
	envName:   "QDRANT_URL",
	formatURL: formatHTTPURL,
	prepare:   prepareQdrant,
	checkReady: func(ctx context.Context, url string) error {
		client, err := DialQdrant(url)
		if err != nil {
			return err
		}
		_, err = client.ListCollections(ctx)
		return errors.Join(err, client.Close())
	},
}

func prepareQdrant(ctx context.Context, inst instance) (launchSpec, error) {
	env := append([]string{"QDRANT__TELEMETRY_DISABLED=true"}, formatKeyValues(inst.settings)...)
	binary, err := exec.LookPath("qdrant")
	if err != nil {
		spec, err := container{image: qdrantImage, port: 6334, env: env}.create(ctx, inst)
		if errors.Is(err, errNoDocker) {
			return prepareFake("not a real Qdrant (put qdrant on PATH, or start Docker)", "qdrant", inst.addr(), inst.dataDir)
		}
		return spec, err
	}

	version, err := runCommand(ctx, binary, "--version")
	if err != nil {
		return launchSpec{}, err
	}
	restPort, err := FindFreePort()
	if err != nil {
		return launchSpec{}, err
	}
	return launchSpec{
		Description: version,
		RESTURL:     formatHTTPURL(formatLoopbackAddr(restPort)),
		Command:     []string{binary}, // it stores data under its working directory
		Env: append(env,
			"QDRANT__SERVICE__HOST=127.0.0.1",
			fmt.Sprint("QDRANT__SERVICE__GRPC_PORT=", inst.port),
			fmt.Sprint("QDRANT__SERVICE__HTTP_PORT=", restPort),
		),
		StopSignal: syscall.SIGINT, // after SIGTERM it waits for idle clients
	}, nil
}

// DialQdrant returns a client for a stack's Qdrant, given its URL. It connects on first use.
func DialQdrant(url string) (*qdrant.Client, error) {
	addr, err := netip.ParseAddrPort(strings.TrimPrefix(url, "http://"))
	if err != nil {
		return nil, fmt.Errorf("qdrant URL %q: %w", url, err)
	}
	return qdrant.NewClient(&qdrant.Config{
		Host:                   addr.Addr().String(),
		Port:                   int(addr.Port()),
		PoolSize:               1,
		SkipCompatibilityCheck: true,
		KeepAliveTime:          -1, // on a loaded machine, a late keepalive response would fail a valid call
		GrpcOptions:            []grpc.DialOption{grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32))},
	})
}
