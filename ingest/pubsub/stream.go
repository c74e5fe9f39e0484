package pubsub

import (
	"context"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"

	"indexrelay/ingest"
)

// newStreamInterceptor observes what Google's client does not expose: the errors that it retries
// indefinitely, and which messages arrived in the same response.
func newStreamInterceptor(health *ingest.Health) grpc.StreamClientInterceptor {
	return func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
		streamer grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
		stream, err := streamer(ctx, desc, conn, method, options...)
		if err != nil {
			health.RecordResult(err)
			return nil, err
		}
		return &observedStream{ClientStream: stream, health: health, stopWatching: health.WatchConnection()}, nil
	}
}

type observedStream struct {
	grpc.ClientStream
	health       *ingest.Health
	stopWatching func() bool
}

func (s *observedStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	s.stopWatching()
	s.health.RecordResult(err)
	if response, ok := message.(*pubsubpb.StreamingPullResponse); ok && response.GetSubscriptionProperties().GetMessageOrderingEnabled() {
		annotateOrder(response.GetReceivedMessages())
	}
	return err
}
