package devserver

import (
	"context"
	"errors"
	"math"
	"net"
	"sync/atomic"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"
)

// maxAckDeadlineSeconds caps the time, by default a minute, for which a killed subscriber leases its messages.
const maxAckDeadlineSeconds = 10

// PubSubProxy forwards a subscriber's calls to the emulator, for tests that kill subscribers.
// Google's emulator (0.8.20) does not detect a canceled or disconnected stream, and keeps assigning
// messages to it. The proxy closes such a stream gracefully.
type PubSubProxy struct {
	pubsubpb.UnimplementedSubscriberServer

	listener   net.Listener
	server     *grpc.Server
	conn       *grpc.ClientConn
	emulator   pubsubpb.SubscriberClient
	deliveries atomic.Int64
}

// NewPubSubProxy starts a proxy to the emulator at addr.
func NewPubSubProxy(addr string) (*PubSubProxy, error) {
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", formatLoopbackAddr(0))
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	p := &PubSubProxy{listener: listener, server: grpc.NewServer(), conn: conn, emulator: pubsubpb.NewSubscriberClient(conn)}
	pubsubpb.RegisterSubscriberServer(p.server, p)
	go func() { _ = p.server.Serve(listener) }() // returns after Close
	return p, nil
}

// Addr returns the value for PUBSUB_EMULATOR_HOST.
func (p *PubSubProxy) Addr() string { return p.listener.Addr().String() }

// Deliveries returns the number of messages forwarded to subscribers, including redeliveries.
func (p *PubSubProxy) Deliveries() int { return int(p.deliveries.Load()) }

// Close closes every stream and the listener.
func (p *PubSubProxy) Close() {
	p.server.Stop()
	_ = p.conn.Close() // fails only if already closed
}

// StreamingPull implements pubsubpb.SubscriberServer.
func (p *PubSubProxy) StreamingPull(subscriber pubsubpb.Subscriber_StreamingPullServer) error {
	stream, err := p.emulator.StreamingPull(context.WithoutCancel(subscriber.Context()))
	if err != nil {
		return err
	}
	go func() {
		defer func() { _ = stream.CloseSend() }()
		for {
			request, err := subscriber.Recv()
			if err != nil {
				return
			}
			request.StreamAckDeadlineSeconds = min(request.StreamAckDeadlineSeconds, maxAckDeadlineSeconds)
			if stream.Send(request) != nil {
				return
			}
		}
	}()
	for {
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		p.deliveries.Add(int64(len(response.ReceivedMessages)))
		_ = subscriber.Send(response) // after a disconnect, the messages are redelivered at their ack deadline
	}
}

// Acknowledge implements pubsubpb.SubscriberServer.
func (p *PubSubProxy) Acknowledge(ctx context.Context, request *pubsubpb.AcknowledgeRequest) (*emptypb.Empty, error) {
	return p.emulator.Acknowledge(ctx, request)
}

// ModifyAckDeadline implements pubsubpb.SubscriberServer.
func (p *PubSubProxy) ModifyAckDeadline(ctx context.Context, request *pubsubpb.ModifyAckDeadlineRequest) (*emptypb.Empty, error) {
	return p.emulator.ModifyAckDeadline(ctx, request)
}
