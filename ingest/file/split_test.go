package file

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"indexrelay/document"
)

// splitAll gives each record as "line:text".
func splitAll(in io.Reader) (records []string, err error) {
	for s := newSplitter(in); ; {
		record, line, err := s.readRecord(nil)
		if errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return records, err
		}
		records = append(records, fmt.Sprintf("%d:%s", line, record))
	}
}

func TestSplitter_LayoutsAndEncodings(t *testing.T) {
	t.Parallel()
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("{\"é\":1}\r\n{}")
	for name, c := range map[string]struct{ text, expected, problem string }{
		"empty":             {"", "", ""},
		"empty array":       {" [ ]\n", "", ""},
		"lines":             {"{\"a\":1}\n\n  {}", `1:{"a":1} 3:{}`, ""},
		"BOM and CRLF":      {"\uFEFF{}\r\n{}\r\n", "1:{} 2:{}", ""},
		"CR alone":          {"{}\r{}\r", "1:{} 1:{}", ""},
		"UTF-16":            {utf16, `1:{"é":1} 2:{}`, ""},
		"bad first line":    {"title\n{}\n", "1:title 2:{}", ""},
		"unclosed line":     {"{\"a\":[\n{}\n", `1:{"a":[ 2:{}`, ""},
		"array":             {`[{"a":"]},\"\\"},{"b":[{}]}]`, `1:{"a":"]},\"\\"} 1:{"b":[{}]}`, ""},
		"scalars":           {`[1,"a,b",null]`, `1:1 1:"a,b" 1:null`, ""},
		"joined arrays":     {"[{}]\n[{}]", "1:{} 2:{}", ""},
		"indented":          {"{\n \"a\": 1\n}\n{\n}\n", "1:{\n \"a\": 1\n} 4:{\n}", ""},
		"stray quote":       {"[\n{\"a\":\"27\" wide\"},\n{}\n]", `2:{"a":"27" wide"}, 3:{}`, ""},
		"stray quote, tall": {"[{\n\"a\":\"27\" wide\"\n},{}]", "1:{\n\"a\":\"27\" wide\"\n} 3:{}", ""},
		"cut in a record":   {"[{},\n{\"a\":", "1:{}", "record at line 2 never ends"},
		"cut between":       {"[{},\n", "1:{}", "array is not closed"},
		"CSV":               {"product_id,name\n1,a\n", "", "start with {"},
		"gzip":              {"\x1f\x8b\x08\x00", "", "gunzip"},
		"UTF-16, no BOM":    {"{\x00}\x00", "", "UTF-16"},
	} {
		records, err := splitAll(strings.NewReader(c.text))
		if got := strings.Join(records, " "); got != c.expected {
			t.Errorf("%s: got %q, expected %q", name, got, c.expected)
		}
		if (err == nil) != (c.problem == "") || err != nil && !strings.Contains(err.Error(), c.problem) {
			t.Errorf("%s: got error %v, expected %q", name, err, c.problem)
		}
	}
}

func TestSplitter_ArrayMatchesEncodingJSON(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	elements := make([]map[string][]string, 20_000) // several buffers' worth
	for i := range elements {
		text := make([]byte, random.IntN(40))
		for j := range text {
			text[j] = "\\\"{}[],\n a"[random.IntN(10)]
		}
		elements[i] = map[string][]string{string(text): {string(text), ""}}
	}
	for _, indent := range []string{"", " "} {
		text, _ := json.Marshal(elements)
		if indent != "" {
			text, _ = json.MarshalIndent(elements, "", indent)
		}
		var expected []json.RawMessage
		_ = json.Unmarshal(text, &expected)
		got, err := splitAll(iotest.HalfReader(strings.NewReader(string(text))))
		if err != nil || len(got) != len(elements) {
			t.Fatalf("%d records, %v", len(got), err)
		}
		for i := range got {
			if _, record, _ := strings.Cut(got[i], ":"); record != string(expected[i]) {
				t.Fatalf("record %d: got %s, expected %s", i, record, expected[i])
			}
		}
	}
}

func TestSplitter_TruncatesOversizedRecord(t *testing.T) {
	t.Parallel()
	records, err := splitAll(strings.NewReader(`{"a":"` + strings.Repeat("x", document.MaxMessageBytes+readBufferBytes) + "\"}\n{}"))
	if err != nil || len(records) != 2 || len(records[0]) != len("1:")+document.MaxMessageBytes+1 || records[1] != "2:{}" {
		t.Errorf("%d records, %v", len(records), err)
	}
}

func TestSplitter_ReadErrorIsNotEOF(t *testing.T) {
	t.Parallel()
	broken := errors.New("the disk is gone")
	records, err := splitAll(io.MultiReader(strings.NewReader("{}\n{\"a\""), iotest.ErrReader(broken)))
	if !errors.Is(err, broken) || len(records) != 1 {
		t.Errorf("records %q, error %v", records, err)
	}
}
