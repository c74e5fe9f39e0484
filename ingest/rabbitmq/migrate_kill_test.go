package rabbitmq_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"testing"

	"indexrelay/tests/rabbittest"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
	"indexrelay/tools/devserver"
)

// AMQP methods, as a class id and a method id.
const (
	queueDeclare   = 50<<16 | 10
	queueBind      = 50<<16 | 20
	queueDelete    = 50<<16 | 40
	queueUnbind    = 50<<16 | 50
	exchangeDelete = 40<<16 | 20
	basicConsume   = 60<<16 | 20
	basicAck       = 60<<16 | 80
)

// step identifies one call of an AMQP method; occurrence counts from 1.
type step struct {
	name       string
	method     uint32
	occurrence int
}

// forwardFramesUntil forwards the client's frames to the broker, and stops before the frame of step s.
func forwardFramesUntil(s step, client, broker net.Conn) error {
	const protocolHeader, frameHeader, methodFrame = 8, 7, 1
	if _, err := io.CopyN(broker, client, protocolHeader); err != nil {
		return err
	}
	for {
		frame := make([]byte, frameHeader)
		if _, err := io.ReadFull(client, frame); err != nil {
			return err
		}
		frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame[3:])+1)...)
		if _, err := io.ReadFull(client, frame[frameHeader:]); err != nil {
			return err
		}
		if frame[0] == methodFrame && binary.BigEndian.Uint32(frame[frameHeader:]) == s.method {
			if s.occurrence--; s.occurrence == 0 {
				return nil
			}
		}
		if _, err := broker.Write(frame); err != nil {
			return err
		}
	}
}

// killMigrationAt runs the migration and sends it SIGKILL when it sends the frame of step s.
func killMigrationAt(f *fixture, s step) {
	f.T.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(f.T, err)
	defer listener.Close()
	address, err := url.Parse(f.Env["RABBITMQ_URL"])
	Must(f.T, err)
	target := address.Host
	address.Host = listener.Addr().String()
	process := testenv.Start(f.T, f.WithEnv(Env{"RABBITMQ_URL": address.String()}), "rabbitmq", "migrate", "--from", f.OldQueue)
	go func() { <-process.Done(); _ = listener.Close() }()

	client, err := listener.Accept()
	Must(f.T, err)
	defer client.Close()
	broker, err := net.Dial("tcp", target)
	Must(f.T, err)
	defer broker.Close()
	go func() { _, _ = io.Copy(client, broker) }()
	if err := forwardFramesUntil(s, client, broker); err != nil {
		f.T.Fatalf("the migration did not reach step %q: %v", s.name, err)
	}
	process.Kill()
}

func TestMigrate_KilledAtEachStepLosesNothing(t *testing.T) {
	t.Parallel()
	var f *fixture
	if servers, err := rabbittest.StartPrivateBrokers(t, devserver.RabbitMQ3); errors.Is(err, devserver.ErrNoRabbitMQ3) {
		testenv.ReportNotRun(t, "the mirrored queue; it used a classic queue on RabbitMQ 4 instead: "+err.Error())
		f = rabbittest.NewOnSharedBroker(t)
	} else {
		Must(t, err)
		t.Log(servers.Describe(devserver.RabbitMQ3))
		f = rabbittest.New(t, servers.URL(devserver.RabbitMQ3))
	}
	eventCount := 6000
	if *long {
		eventCount = 100_000
	}
	// A small prefetch makes a drain ack many times.
	f.Env["RABBITMQ_PREFETCH"], f.Env["RABBITMQ_MIGRATE_WAIT"] = fmt.Sprint(eventCount/50), "1s"
	f.DeclareQueue(f.OldQueue, nil)
	startWorkers(f)
	events := eventSequence{setProperties: keepMessage}
	f.SendMessages(events.generateMessages(eventCount / 10)...)

	steps := []step{
		{"declaring the new queue", queueDeclare, 3},
		{"binding it", queueBind, 2},
		{"binding its second key", queueBind, 4},
		{"the end of binding", exchangeDelete, 1},
		{"unbinding the old queue", queueUnbind, 1},
		{"unbinding its second key", queueUnbind, 2},
		{"draining", basicConsume, 1},
		{"the first ack", basicAck, 1},
		{"the middle of draining", basicAck, 3},
		{"deleting", queueDelete, 1},
	}
	eventsPerStep := eventCount * 8 / 10 / len(steps)
	for _, s := range steps {
		if s.method == basicConsume {
			f.Start("ingest") // it stores the later events first
		}
		events.sendDuring(f, eventsPerStep, func() { killMigrationAt(f, s) })
	}
	events.sendDuring(f, eventCount-events.count, func() {
		result, _, code := runMigration(f)
		Equal(t, "result", fmt.Sprint(code, result.Deleted), "0 true")
	})
	result, _, code := runMigration(f)
	Equal(t, "result of a repeated run", fmt.Sprint(code, result.Found), "0 false")
	Equal(t, "events published", events.count, eventCount)
	events.expectDelivered(f)
}
