package qdrant

import (
	"sync"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"

	"indexrelay/outbox"
)

// bufferPool reuses the buffers of encoded points.
type bufferPool struct{ pool sync.Pool }

var upsertBuffers bufferPool

func (p *bufferPool) Put(buffer *[]byte) { p.pool.Put(buffer) }

func (p *bufferPool) Get(size int) *[]byte {
	buffer, ok := p.pool.Get().(*[]byte)
	if !ok || cap(*buffer) < size {
		buffer = new(make([]byte, size, size+size/4))
	}
	*buffer = (*buffer)[:size]
	return buffer
}

// estimateEncodedSize assumes short payloads; longer ones grow the buffer.
func estimateEncodedSize(items []outbox.Item) (size int) {
	for _, item := range items {
		size += len(item.Embedding) + 200
	}
	return size
}

// appendingCodec is a codec that sends already encoded fields after the request's fields, without copying them.
type appendingCodec struct {
	encoding.CodecV2
	fields mem.Buffer
}

// Name is empty so that the content-type is exactly application/grpc. gRPC appends a forced codec's
// name to it, and some gateways answer application/grpc+proto with a 404.
func (appendingCodec) Name() string { return "" }

func (c appendingCodec) Marshal(request any) (mem.BufferSlice, error) {
	encoded, err := c.CodecV2.Marshal(request)
	if err != nil {
		return nil, err
	}
	c.fields.Ref() // gRPC frees it, perhaps after a cancelled call has returned
	return append(encoded, c.fields), nil
}
