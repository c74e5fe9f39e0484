package file

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"indexrelay/document"
)

const (
	readBufferBytes = 256 << 10
	whitespace      = " \t\r\n"
)

type layout int

const (
	layoutUnknown  layout = iota
	layoutLines           // one record per line
	layoutArray           // the elements of a JSON array
	layoutIndented        // objects that span lines, as jq prints them
)

// splitter finds where records start and end, and leaves validation to the decoder. A JSON parser
// would read every number twice, on one core, and stop at the first bad record.
type splitter struct {
	in     *bufio.Reader
	layout layout
	line   int64
	// start is where the current record begins in the caller's buffer.
	start int
	err   error
}

func newSplitter(in io.Reader) *splitter {
	text := transform.NewReader(bufio.NewReaderSize(in, readBufferBytes), unicode.BOMOverride(transform.Nop))
	return &splitter{in: bufio.NewReaderSize(text, readBufferBytes), line: 1}
}

// ErrFormat marks input that cannot be split into records.
var ErrFormat = errors.New("not JSON Lines or a JSON array")

// readRecord appends a record to buf and returns the line on which it starts. The end is io.EOF.
func (s *splitter) readRecord(buf []byte) (_ []byte, line int64, err error) {
	for {
		window := s.peekBuffered()
		switch {
		case len(window) == 0 && s.layout == layoutArray && errors.Is(s.err, io.EOF):
			return buf, 0, fmt.Errorf("%w: the array is not closed at line %d, so the file may be cut short", ErrFormat, s.line)
		case len(window) == 0:
			return buf, 0, s.err
		case bytes.IndexByte([]byte(whitespace), window[0]) >= 0, window[0] == ',' && s.layout != layoutLines:
			s.skip(window[:1])
		case s.layout == layoutUnknown:
			if err := s.detectLayout(window[0]); err != nil {
				return buf, 0, err
			}
		case s.layout == layoutArray && window[0] == ']':
			s.skip(window[:1])
			s.layout = layoutUnknown // files are often joined with cat
		case s.layout == layoutLines:
			line, s.start = s.line, len(buf)
			buf, err = s.readLine(buf)
			return buf, line, err
		default:
			line, s.start = s.line, len(buf)
			buf, err = s.readValue(buf)
			return buf, line, err
		}
	}
}

// peekBuffered returns the buffered input. It is empty only at the end or after an error.
func (s *splitter) peekBuffered() []byte {
	s.peek(1)
	return s.peek(s.in.Buffered())
}

func (s *splitter) peek(n int) []byte {
	if s.err != nil {
		n = min(n, s.in.Buffered())
	}
	text, err := s.in.Peek(n)
	if err != nil {
		s.err = err
	}
	return text
}

func (s *splitter) skip(text []byte) {
	s.line += int64(bytes.Count(text, []byte("\n")))
	_, _ = s.in.Discard(len(text)) // it is in the buffer
}

// appendToRecord moves text into the record, but only as much as the decoder needs to reject it as too large.
func (s *splitter) appendToRecord(buf, text []byte) []byte {
	remainingBytes := document.MaxMessageBytes + 1 - (len(buf) - s.start)
	buf = append(buf, text[:min(len(text), remainingBytes)]...)
	s.skip(text)
	return buf
}

func (s *splitter) detectLayout(first byte) error {
	head := s.peek(readBufferBytes)
	firstLine, rest, _ := bytes.Cut(head, []byte("\n"))
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return fmt.Errorf("%w: it is compressed; use gunzip -c FILE | indexrelay import -", ErrFormat)
	case bytes.IndexByte(head[:min(len(head), 8)], 0) >= 0:
		return fmt.Errorf("%w: it is binary, or UTF-16 with no byte order mark; save it as UTF-8", ErrFormat)
	case first == '[':
		s.layout = layoutArray
		s.skip(head[:1])
	case first == '{' && len(bytes.TrimSpace(firstLine)) == 1 && !bytes.HasPrefix(rest, []byte("{")),
		first == '{' && len(rest) == 0 && bytes.Contains(firstLine, []byte("}\r{")):
		s.layout = layoutIndented
	case first == '{' || bytes.Contains(head, []byte("\n{")) || bytes.HasPrefix(head, []byte("\uFEFF{")):
		s.layout = layoutLines
	default:
		return fmt.Errorf("%w: neither line %d nor those after it start with {", ErrFormat, s.line)
	}
	return nil
}

func (s *splitter) readLine(buf []byte) ([]byte, error) {
	for window := s.peekBuffered(); len(window) > 0; window = s.peekBuffered() {
		if end := bytes.IndexByte(window, '\n'); end >= 0 {
			return s.appendToRecord(buf, bytes.TrimSuffix(window[:end], []byte("\r"))), nil
		}
		buf = s.appendToRecord(buf, window)
	}
	if errors.Is(s.err, io.EOF) {
		return buf, nil
	}
	return buf, s.err
}

func (s *splitter) readValue(buf []byte) ([]byte, error) {
	var value valueScanner
	line := s.line
	for window := s.peekBuffered(); len(window) > 0; window = s.peekBuffered() {
		end, found := value.scan(window)
		if buf = s.appendToRecord(buf, window[:end]); found {
			return buf, nil
		}
	}
	if !errors.Is(s.err, io.EOF) {
		return buf, s.err
	}
	return buf, fmt.Errorf("%w: the record at line %d never ends: a bracket is missing, or the file is cut short", ErrFormat, line)
}
