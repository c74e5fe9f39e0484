// Package document defines a product event's content: its id, fields and vector, how a message
// decodes into it, and how a field list projects it. It imports no other package of the project.
package document

import (
	"bytes"
	"strconv"
	"time"
)

// Event is the content of a valid message.
type Event struct {
	ProductID string
	Deleted   bool
	Version   *int64
	UpdatedAt *time.Time
	// Document is a JSON object on one line, with every field but the embedding.
	Document []byte
	// Embedding is little-endian float32.
	Embedding []byte
}

// Size is the number of bytes in Document and Embedding.
func (e *Event) Size() int { return len(e.Document) + len(e.Embedding) }

// Encode returns a message body that decodes to the event.
func (e *Event) Encode() []byte {
	if len(e.Embedding) == 0 {
		return e.Document
	}
	body := append(bytes.Clone(bytes.TrimSuffix(e.Document, []byte("}"))), `,"embedding":[`...)
	for _, value := range DecodeVector(e.Embedding) {
		body = append(strconv.AppendFloat(body, float64(value), 'g', -1, 32), ',')
	}
	return append(body[:len(body)-1], "]}"...)
}
