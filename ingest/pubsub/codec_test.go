package pubsub

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

func marshalSampleResponse(t testing.TB) []byte {
	fullMessage := &pubsubpb.PubsubMessage{
		Data: bytes.Repeat([]byte("body"), 50), MessageId: "7", OrderingKey: "key",
		Attributes: map[string]string{"a": "b"}, PublishTime: timestamppb.New(time.Unix(1e9, 5)),
	}
	// Fields that a later server may add.
	unknown := protowire.AppendFixed32(protowire.AppendTag(nil, 90, protowire.Fixed32Type), 1)
	fullMessage.ProtoReflect().SetUnknown(protowire.AppendFixed64(protowire.AppendTag(unknown, 91, protowire.Fixed64Type), 2))
	wire, err := proto.Marshal(&pubsubpb.StreamingPullResponse{
		SubscriptionProperties: &pubsubpb.StreamingPullResponse_SubscriptionProperties{ExactlyOnceDeliveryEnabled: true},
		ReceivedMessages: []*pubsubpb.ReceivedMessage{
			{AckId: "1", Message: fullMessage, DeliveryAttempt: 3},
			{AckId: "2", Message: &pubsubpb.PubsubMessage{MessageId: "with no body"}},
			{AckId: "3", Message: &pubsubpb.PubsubMessage{Data: []byte("short")}},
			{AckId: "with no message"},
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	return wire
}

func TestCodec_MatchesProtobufForEveryTruncationAndFrameSize(t *testing.T) {
	wire := marshalSampleResponse(t)
	for length := range len(wire) + 1 {
		for _, frameSize := range []int{1, 7, len(wire)} {
			var frames mem.BufferSlice
			for chunk := range slices.Chunk(wire[:length], frameSize) {
				frames = append(frames, mem.SliceBuffer(chunk))
			}
			var got, expected pubsubpb.StreamingPullResponse
			err, expectedErr := newCodec().Unmarshal(frames, &got), proto.Unmarshal(wire[:length], &expected)
			if (err == nil) != (expectedErr == nil) || err == nil && !proto.Equal(&got, &expected) {
				t.Fatalf("%d bytes in frames of %d: got %v, %v; expected %v, %v", length, frameSize, &got, err, &expected, expectedErr)
			}
			for _, received := range got.GetReceivedMessages() {
				recycleBuffer(received.GetMessage().GetData()) // the next iteration must not see this buffer's content
			}
		}
	}
}
