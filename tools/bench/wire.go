package main

import (
	"time"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// wireResponse is an encoded StreamingPullResponse that does not copy message bodies, because
// the replay server shares its cores with the contenders.
type wireResponse struct {
	buffers mem.BufferSlice
	bytes   int
}

// Field numbers of Pub/Sub's messages.
const (
	responseMessages                           protowire.Number = 1
	receivedAckID, receivedMessage             protowire.Number = 1, 2
	messageData, messageID, messagePublishTime protowire.Number = 1, 3, 4
	timeSeconds, timeNanos                     protowire.Number = 1, 2
)

func (r *wireResponse) addMessage(id string, published time.Time, head, tail []byte) {
	field := func(number protowire.Number, content []byte, tailLength int) []byte {
		prefix := protowire.AppendTag(nil, number, protowire.BytesType)
		return append(protowire.AppendVarint(prefix, uint64(len(content)+tailLength)), content...)
	}
	at := protowire.AppendVarint(protowire.AppendTag(nil, timeSeconds, protowire.VarintType), uint64(published.Unix()))
	at = protowire.AppendVarint(protowire.AppendTag(at, timeNanos, protowire.VarintType), uint64(published.Nanosecond()))
	message := append(append(field(messageID, []byte(id), 0), field(messagePublishTime, at, 0)...), field(messageData, head, len(tail))...)
	received := append(field(receivedAckID, []byte(id), 0), field(receivedMessage, message, len(tail))...)
	prefix := field(responseMessages, received, len(tail))
	r.buffers = append(r.buffers, mem.SliceBuffer(prefix), mem.SliceBuffer(tail))
	r.bytes += len(prefix) + len(tail)
}

// wireCodec is gRPC's protobuf codec, except that it passes a wireResponse through.
type wireCodec struct{ encoding.CodecV2 }

func newWireCodec() wireCodec { return wireCodec{encoding.GetCodecV2(proto.Name)} }

func (c wireCodec) Marshal(message any) (mem.BufferSlice, error) {
	if response, ok := message.(*wireResponse); ok {
		return response.buffers, nil
	}
	return c.CodecV2.Marshal(message)
}
