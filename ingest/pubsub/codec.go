package pubsub

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// bufferPool recycles message bodies, which are several times the size of their events.
var bufferPool = sync.Pool{New: func() any { return new([]byte) }}

// maxPooledBytes keeps the pool from retaining many large buffers.
const maxPooledBytes = 1 << 20

func recycleBuffer(body []byte) {
	if cap(body) <= maxPooledBytes {
		body = body[:0]
		bufferPool.Put(&body)
	}
}

// getBuffer returns an empty pooled buffer, or nil if that is far larger than size, because the
// memory limits count size and not capacity.
func getBuffer(size int) []byte {
	if buffer := *bufferPool.Get().(*[]byte); cap(buffer) <= 2*size+1024 {
		return buffer
	}
	return nil
}

// The field numbers on the path StreamingPullResponse.received_messages.message.data.
const receivedMessagesField, messageField, dataField protowire.Number = 1, 2, 1

// codec wraps gRPC's protobuf codec. It copies a pulled message body once, into a pooled buffer,
// instead of twice into newly allocated memory.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(grpcproto.Name)} }

// Name is empty because gRPC appends it to the content type, and Google's front end responds
// to application/grpc+proto with 404.
func (codec) Name() string { return "" }

func (c codec) Unmarshal(data mem.BufferSlice, target any) error {
	response, ok := target.(*pubsubpb.StreamingPullResponse)
	if !ok {
		return c.CodecV2.Unmarshal(data, target)
	}
	reader := data.Reader()
	defer reader.Close()
	return unmarshalExcept(reader, reader.Remaining(), response, receivedMessagesField, func(size int) error {
		received := &pubsubpb.ReceivedMessage{}
		response.ReceivedMessages = append(response.ReceivedMessages, received)
		return unmarshalExcept(reader, size, received, messageField, func(size int) error {
			received.Message = &pubsubpb.PubsubMessage{}
			return unmarshalExcept(reader, size, received.Message, dataField, func(size int) (err error) {
				received.Message.Data, err = appendFromReader(reader, getBuffer(size), size)
				return err
			})
		})
	})
}

var errMalformed = errors.New("a response is not valid protobuf")

// unmarshalExcept unmarshals size bytes into target, except for field, whose content readField must read.
func unmarshalExcept(reader *mem.Reader, size int, target proto.Message, field protowire.Number, readField func(size int) error) error {
	otherFields := make([]byte, 0, 64)
	for end := reader.Remaining() - size; reader.Remaining() > end; {
		header, length, err := readFieldHeader(reader, otherFields[len(otherFields):])
		if err != nil || reader.Remaining() < end || length > uint64(reader.Remaining()-end) {
			return errMalformed
		}
		if number, wireType, _ := protowire.ConsumeTag(header); number == field && wireType == protowire.BytesType {
			err = readField(int(length))
		} else {
			otherFields, err = appendFromReader(reader, append(otherFields, header...), int(length))
		}
		if err != nil {
			return err
		}
	}
	return proto.UnmarshalOptions{Merge: true}.Unmarshal(otherFields, target)
}

// readFieldHeader appends a field's tag and its varint, if it has one, to header, and returns the
// length of the rest of the field.
func readFieldHeader(reader io.ByteReader, header []byte) (_ []byte, length uint64, err error) {
	tag, err := binary.ReadUvarint(reader)
	if err != nil {
		return nil, 0, err
	}
	header = protowire.AppendVarint(header, tag)
	switch _, wireType := protowire.DecodeTag(tag); wireType {
	case protowire.Fixed32Type:
		return header, 4, nil
	case protowire.Fixed64Type:
		return header, 8, nil
	case protowire.VarintType:
		value, err := binary.ReadUvarint(reader)
		return protowire.AppendVarint(header, value), 0, err
	case protowire.BytesType:
		length, err = binary.ReadUvarint(reader)
		return protowire.AppendVarint(header, length), length, err
	default:
		return nil, 0, errMalformed
	}
}

func appendFromReader(reader io.Reader, buffer []byte, size int) ([]byte, error) {
	buffer = slices.Grow(buffer, size)[:len(buffer)+size]
	_, err := io.ReadFull(reader, buffer[len(buffer)-size:])
	return buffer, err
}
