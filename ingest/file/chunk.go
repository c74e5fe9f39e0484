package file

import (
	"encoding/binary"
	"strconv"
	"strings"
	"uuid"

	"github.com/zeebo/xxh3"

	"indexrelay/document"
	"indexrelay/ingest"
	"indexrelay/outbox"
)

const (
	chunkRecords = 2000
	chunkBytes   = 8 << 20
	// maxBytesInFlight bounds the chunks that are read and not committed, by estimateMemory.
	maxBytesInFlight = 72 << 20
)

// chunk is a sequence of records that one core decodes and one transaction commits.
type chunk struct {
	text    []byte
	records []span
	// end is why no chunk follows this one.
	end error

	// decoded receives a value once entries is complete.
	decoded chan struct{}
	entries []ingest.Entry
}

type span struct {
	from, to int
	line     int64
	// sharesLine says that the line number alone does not identify it.
	sharesLine bool
}

func (c *chunk) fill(records *splitter) {
	c.text, c.records = c.text[:0], c.records[:0]
	for len(c.records) < chunkRecords && len(c.text) < chunkBytes {
		record := span{from: len(c.text)}
		if c.text, record.line, c.end = records.readRecord(c.text); c.end != nil {
			return
		}
		record.to, record.sharesLine = len(c.text), records.layout == layoutArray
		c.records = append(c.records, record)
	}
}

// estimateMemory adds the copies that decoding and sending make of one record at a time.
func (c *chunk) estimateMemory() int64 {
	largest := 0
	for _, record := range c.records {
		largest = max(largest, record.to-record.from)
	}
	return int64(min(len(c.text)+3*largest, maxBytesInFlight))
}

// reset drops what an idle chunk would keep alive, including a buffer that a large record has grown.
func (c *chunk) reset() {
	c.entries = nil
	if cap(c.text) > chunkBytes*3/2 {
		c.text = nil
	}
}

// decode takes the file's origin, whose sequence number is that of the record before this chunk.
func (c *chunk) decode(decoder *document.Decoder, fileOrigin outbox.Origin) {
	c.entries = make([]ingest.Entry, len(c.records))
	for i, record := range c.records {
		origin := fileOrigin
		origin.Order.Seq += int64(i + 1)
		if origin.MessageID += ":" + strconv.FormatInt(record.line, 10); record.sharesLine {
			origin.MessageID += "#" + strconv.FormatInt(origin.Order.Seq, 10)
		}
		body := c.text[record.from:record.to]
		entry := ingest.DecodeEntry(decoder, uuid.Nil(), origin, body)
		if c.entries[i] = entry; entry.Event != nil {
			markAsRecord(entry.Event, false)
		} else {
			entry.Rejection.ID = deriveRejectionID(origin, body)
		}
	}
	c.decoded <- struct{}{}
}

// newBadRecord describes a rejected entry. Its message id ends in its line number.
func newBadRecord(entry ingest.Entry) BadRecord {
	origin := entry.GetOrigin()
	lineText, _, _ := strings.Cut(origin.MessageID[strings.LastIndexByte(origin.MessageID, ':')+1:], "#")
	line, _ := strconv.ParseInt(lineText, 10, 64)
	return BadRecord{Line: line, Record: origin.Order.Seq, Reason: entry.Result.Reason}
}

// deriveRejectionID is the same in every run over the same file, whatever the file is called.
func deriveRejectionID(origin outbox.Origin, body []byte) [16]byte {
	digest := xxh3.Hash128(body).Bytes()
	key := binary.BigEndian.AppendUint64(digest[:], uint64(origin.Order.Seq))
	return xxh3.Hash128(binary.BigEndian.AppendUint64(key, uint64(origin.SourceTime.UnixMicro()))).Bytes()
}
