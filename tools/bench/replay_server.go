package main

import (
	"context"
	"net"
	"strconv"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
)

const maxResponseBytes = 1 << 20

// replayServer is a fake Pub/Sub server, because the emulator is too slow for a benchmark. It serves one
// workload over StreamingPull and honours each stream's flow control. Leases never expire.
type replayServer struct {
	pubsubpb.UnimplementedSubscriberServer
	work   *workload
	server *grpc.Server
	addr   string
	// connected is closed when a stream opens, and allAcked when every event is acked.
	connected, allAcked chan struct{}
	signalConnected     func()

	mu        sync.Mutex
	changed   *sync.Cond
	published []time.Time
	next      int
	nacked    []int
	leases    []lease
	acked     int
}

// flowWindow is a stream's remaining flow control credit.
type flowWindow struct{ messages, bytes int64 }

type lease struct {
	window *flowWindow
	bytes  int64
}

func newReplayServer(work *workload) (*replayServer, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &replayServer{
		work: work, addr: listener.Addr().String(), leases: make([]lease, len(work.events)),
		connected: make(chan struct{}), allAcked: make(chan struct{}),
		server: grpc.NewServer(grpc.ForceServerCodecV2(newWireCodec()), grpc.WriteBufferSize(maxResponseBytes)),
	}
	r.changed = sync.NewCond(&r.mu)
	r.signalConnected = sync.OnceFunc(func() { close(r.connected) })
	pubsubpb.RegisterSubscriberServer(r.server, r)
	go func() { _ = r.server.Serve(listener) }() // returns after Stop
	return r, nil
}

// publish makes the first count events available.
func (r *replayServer) publish(count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for now := time.Now(); len(r.published) < count; {
		r.published = append(r.published, now)
	}
	r.changed.Broadcast()
}

func (r *replayServer) StreamingPull(stream pubsubpb.Subscriber_StreamingPullServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	window := &flowWindow{unlimitedIfZero(first.GetMaxOutstandingMessages()), unlimitedIfZero(first.GetMaxOutstandingBytes())}
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	context.AfterFunc(ctx, func() { r.publish(0) })
	go func() {
		defer cancel()
		for { // Google's clients send only pings here
			if _, err := stream.Recv(); err != nil {
				return
			}
		}
	}()
	r.signalConnected()
	for ctx.Err() == nil {
		if err := stream.SendMsg(r.leaseMessages(ctx, window)); err != nil {
			return err
		}
	}
	return nil
}

func unlimitedIfZero(limit int64) int64 {
	if limit <= 0 {
		return 1 << 62
	}
	return limit
}

// leaseMessages blocks until window has credit and an event is available, and returns the next response.
func (r *replayServer) leaseMessages(ctx context.Context, window *flowWindow) *wireResponse {
	r.mu.Lock()
	defer r.mu.Unlock()
	ready := func() bool {
		return window.messages > 0 && window.bytes > 0 && (r.next < len(r.published) || len(r.nacked) > 0)
	}
	for !ready() && ctx.Err() == nil {
		r.changed.Wait()
	}
	response := &wireResponse{}
	for ctx.Err() == nil && ready() && response.bytes < maxResponseBytes {
		event := r.next
		if len(r.nacked) > 0 {
			event, r.nacked = r.nacked[0], r.nacked[1:]
		} else {
			r.next++
		}
		head, tail := r.work.encodeParts(event)
		response.addMessage(strconv.Itoa(event), r.published[event], head, tail)
		r.leases[event] = lease{window, int64(len(head) + len(tail))}
		window.messages, window.bytes = window.messages-1, window.bytes-r.leases[event].bytes
	}
	return response
}

func (r *replayServer) Acknowledge(_ context.Context, request *pubsubpb.AcknowledgeRequest) (*emptypb.Empty, error) {
	r.releaseLeases(request.GetAckIds(), func(int) {
		if r.acked++; r.acked == len(r.leases) {
			close(r.allAcked)
		}
	})
	return &emptypb.Empty{}, nil
}

func (r *replayServer) ModifyAckDeadline(_ context.Context, request *pubsubpb.ModifyAckDeadlineRequest) (*emptypb.Empty, error) {
	if request.GetAckDeadlineSeconds() == 0 {
		r.releaseLeases(request.GetAckIds(), func(event int) { r.nacked = append(r.nacked, event) })
	}
	return &emptypb.Empty{}, nil
}

func (r *replayServer) releaseLeases(ackIDs []string, onRelease func(event int)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ackIDs {
		event, err := strconv.Atoi(id)
		if err != nil || r.leases[event].window == nil {
			continue
		}
		released := r.leases[event]
		released.window.messages, released.window.bytes = released.window.messages+1, released.window.bytes+released.bytes
		r.leases[event] = lease{}
		onRelease(event)
	}
	r.changed.Broadcast()
}

// GetSubscription serves clients that check whether message ordering is enabled.
func (r *replayServer) GetSubscription(_ context.Context, request *pubsubpb.GetSubscriptionRequest) (*pubsubpb.Subscription, error) {
	return &pubsubpb.Subscription{Name: request.GetSubscription(), AckDeadlineSeconds: 60}, nil
}
