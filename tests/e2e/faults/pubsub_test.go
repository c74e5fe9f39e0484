package faults

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"indexrelay/outbox"
	. "indexrelay/tests/relaytest"
	"indexrelay/tests/testenv"
)

// The emulator accepts any gRPC content type, and Google's front end only this one.
func TestPubSub_ContentType(t *testing.T) {
	t.Parallel()
	f := New(t)
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: testenv.StartPubSubProxy(t).Addr()})
	proxy.Transport, proxy.FlushInterval = &http.Transport{Protocols: &protocols}, -1
	var contentTypes sync.Map
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		contentTypes.Store(request.URL.Path, request.Header.Get("Content-Type"))
		proxy.ServeHTTP(w, request)
	}))
	server.Config.Protocols = &protocols
	server.Start()
	t.Cleanup(server.Close)

	f.Env["PUBSUB_EMULATOR_HOST"] = server.Listener.Addr().String()
	f.Start("ingest")
	f.Publish(Upsert(1, 1, "tent"))
	for _, method := range []string{"StreamingPull", "ModifyAckDeadline", "Acknowledge"} {
		testenv.WaitUntil(t, "a call of "+method, func() bool {
			contentType, called := contentTypes.Load("/google.pubsub.v1.Subscriber/" + method)
			if called {
				Equal(t, "content type of "+method, fmt.Sprint(contentType), "application/grpc")
			}
			return called
		})
	}
}

// fakeSubscription delivers message ids that do not increase, which Pub/Sub may do and the emulator does not.
type fakeSubscription struct {
	pubsubpb.UnimplementedSubscriberServer
	t           *testing.T
	ordered     bool
	responses   chan []*pubsubpb.ReceivedMessage
	sent, acked atomic.Int64
}

func startFakeSubscription(t *testing.T, f *Fixture, ordered bool) *fakeSubscription {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	fake, server := &fakeSubscription{t: t, ordered: ordered, responses: make(chan []*pubsubpb.ReceivedMessage, 1)}, grpc.NewServer()
	pubsubpb.RegisterSubscriberServer(server, fake)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	testenv.Start(t, f.WithEnv(Env{"PUBSUB_EMULATOR_HOST": listener.Addr().String()}), "ingest")
	return fake
}

func (proxy *fakeSubscription) StreamingPull(stream pubsubpb.Subscriber_StreamingPullServer) error {
	properties := &pubsubpb.StreamingPullResponse_SubscriptionProperties{MessageOrderingEnabled: proxy.ordered}
	for {
		select {
		case <-stream.Context().Done():
			return nil
		case messages := <-proxy.responses:
			if err := stream.Send(&pubsubpb.StreamingPullResponse{ReceivedMessages: messages, SubscriptionProperties: properties}); err != nil {
				return err
			}
		}
	}
}

func (proxy *fakeSubscription) Acknowledge(_ context.Context, request *pubsubpb.AcknowledgeRequest) (*emptypb.Empty, error) {
	proxy.acked.Add(int64(len(request.GetAckIds())))
	return &emptypb.Empty{}, nil
}

func (*fakeSubscription) ModifyAckDeadline(context.Context, *pubsubpb.ModifyAckDeadlineRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

// deliver sends one response and waits for its acks. The messages share a product, a key and a
// publish time, and each has its message id as the product's name.
func (proxy *fakeSubscription) deliver(product int, ids ...int) {
	proxy.t.Helper()
	var messages []*pubsubpb.ReceivedMessage
	for _, id := range ids {
		messages = append(messages, &pubsubpb.ReceivedMessage{AckId: fmt.Sprint(proxy.sent.Add(1)), Message: &pubsubpb.PubsubMessage{
			MessageId: strconv.Itoa(id), Data: Upsert(product, 0, strconv.Itoa(id)).JSON(),
			OrderingKey: ID(product), PublishTime: timestamppb.New(time.Unix(1_700_000_000, 0)),
		}})
	}
	proxy.responses <- messages
	testenv.WaitUntil(proxy.t, "the acks", func() bool { return proxy.acked.Load() == proxy.sent.Load() })
}

func TestPubSub_OrderingKeyTies(t *testing.T) {
	t.Parallel()
	f := New(t)
	first, second, unordered := startFakeSubscription(t, f, true), startFakeSubscription(t, f, true), startFakeSubscription(t, f, false)
	for product, c := range []struct {
		name     string
		deliver  func(product int)
		expected string
	}{
		{"OneResponse", func(p int) { first.deliver(p, 9, 5, 7, 3) }, "3"},
		{"TwoIngesters", func(p int) { first.deliver(p, 9); second.deliver(p, 5); first.deliver(p, 3) }, "3"},
		{"Redelivery", func(p int) { first.deliver(p, 9, 5); second.deliver(p, 9, 5, 3); first.deliver(p, 9, 5) }, "3"},
		{"ReplayAfterPruning", func(p int) {
			first.deliver(p, 9)
			first.deliver(p, 7, 5)
			_, err := outbox.PruneEvents(t.Context(), f.Postgres, 0, 1000)
			Must(t, err)
			second.deliver(p, 9)
			second.deliver(p, 7)
		}, "5"},
		{"ReplayOfAMessageLostInARestore", func(p int) { first.deliver(p, 5); second.deliver(p, 9, 5) }, "5"},
		{"SubscriptionWithoutOrderingUsesIDs", func(p int) { unordered.deliver(p, 9); unordered.deliver(p, 5) }, "9"},
		{"EventStoredWithoutAKeyUsesIDs", func(p int) { unordered.deliver(p, 9); first.deliver(p, 5) }, "9"},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.deliver(product)
			Equal(t, "current event", readCurrentName(f, product), c.expected)
		})
	}
}
