package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

func mustReadObject(t *testing.T, text []byte) (fields map[string]any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&fields); err != nil || !json.Valid(text) {
		t.Fatalf("encoding/json refuses %q: %v", text, err)
	}
	return fields
}

// checkDecode compares the decoder with encoding/json, for both valid and malformed input.
func checkDecode(t *testing.T, body []byte) {
	event, err := (&Decoder{idFormat: IDFormatAny}).Decode(body)
	text := bytes.TrimPrefix(body, []byte("\uFEFF"))
	if err != nil {
		var invalid *ValidationError
		if !errors.As(err, &invalid) || invalid.Field == "" || invalid.Problem == "" {
			t.Fatalf("%q is rejected with no cause: %v", body, err)
		}
		// encoding/json replaces invalid UTF-8 and lone surrogates, where the decoder refuses them.
		if strings.Contains(invalid.Problem, "JSON") && json.Valid(text) && utf8.Valid(text) &&
			bytes.TrimSpace(text)[0] == '{' && !strings.Contains(invalid.Problem, "surrogate") {
			t.Fatalf("%q is valid JSON, but: %v", body, err)
		}
		return
	}
	if !utf8.Valid(event.Document) || bytes.ContainsAny(event.Document, "\x00\r\n") {
		t.Fatalf("the document does not fit a text column or a bulk line: %q", event.Document)
	}
	expected := mustReadObject(t, text)
	if !event.Deleted {
		var vector []float32
		for _, number := range expected["embedding"].([]any) {
			parsed, err := strconv.ParseFloat(string(number.(json.Number)), 32)
			if err != nil {
				t.Fatalf("%q: %v", body, err)
			}
			vector = append(vector, float32(parsed))
		}
		if got := DecodeVector(event.Embedding); len(got) == 0 || !slices.Equal(got, vector) {
			t.Fatalf("%q: got vector %v, expected %v", body, got, vector)
		}
		if expected["tags"] == nil {
			expected["tags"] = []any{}
		}
	}
	expected["product_id"] = event.ProductID
	maps.DeleteFunc(expected, func(name string, value any) bool { return value == nil || name == "embedding" })
	if got := mustReadObject(t, event.Document); !reflect.DeepEqual(got, expected) {
		t.Fatalf("%q:\n got %v\nexpected %v", body, got, expected)
	}
}

func listSampleBodies() (bodies []string) {
	for _, name := range slices.Sorted(maps.Keys(validVariants)) {
		bodies = append(bodies, validVariants[name].body)
	}
	for _, c := range invalidVariants {
		bodies = append(bodies, c.body)
	}
	return append(bodies, replaceInBody("1,", "0.12345678,-0.1234567890123456,0.12345678901234567890123,1.5e-7,"))
}

func FuzzDecode(f *testing.F) {
	for _, body := range listSampleBodies() {
		f.Add([]byte(body))
	}
	f.Fuzz(checkDecode)
}

func TestDecode_MutatedBodiesMatchEncodingJSON(t *testing.T) {
	const likely = "{}[],:\"\\ \n0159.-eEu\x00\xff"
	random, bodies := rand.New(rand.NewPCG(1, 1)), listSampleBodies()
	for range 20_000 {
		body := []byte(bodies[random.IntN(len(bodies))])
		at := random.IntN(len(body))
		checkDecode(t, slices.Replace(body, at, at+random.IntN(2), []byte{likely[random.IntN(len(likely))]}[:random.IntN(2)]...))
	}
}

// checkNumber compares the float parser with strconv, bit for bit, with and without the padding after the
// number that its fast path needs.
func checkNumber(t *testing.T, number string) {
	if strings.ContainsAny(number, ",]"+whitespace) {
		return
	}
	expected, err := strconv.ParseFloat(number, 32)
	valid := err == nil && json.Valid([]byte(number))
	for _, padding := range []string{"", strings.Repeat(",0", 16)} { // the fast path needs a comma and padding
		vector, err := ParseVector([]byte("[" + number + padding + "]"))
		if (err == nil) != valid {
			t.Fatalf("%q: got error %v, but its validity is %v", number, err, valid)
		} else if valid && math.Float32bits(DecodeVector(vector)[0]) != math.Float32bits(float32(expected)) {
			t.Fatalf("%q: got %v, expected %v", number, DecodeVector(vector)[0], float32(expected))
		}
	}
}

func FuzzFloat(f *testing.F) {
	for _, number := range []string{
		"0", "-0", "-0.0", "01", "1.", ".5", "+1", "-", "1e", "1e+", "0x1p1", "1_0", "Infinity", "1e-46", "3.4028235e38", "3.4028236e38",
		"0.1234567", "0.12345678", "0.1234567890123456", "9.99999999999999999999999", "0.000000000000000000000001", "0.12345678e1",
		"1.00000005960464477539062", "1.000000059604644775390625", "1.00000005960464477539063",
	} {
		f.Add(number)
	}
	f.Fuzz(checkNumber)
}

// A fuzzer is unlikely to find the numbers where a fast parser fails: those next to a tie.
func TestParseVector_RoundsLikeStrconv(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 4000 {
		value := float32(random.NormFloat64() * math.Pow(10, float64(-random.IntN(12))))
		tie := (float64(value) + float64(math.Nextafter32(value, 100))) / 2
		checkNumber(t, strconv.FormatFloat(float64(value), 'f', -1, 32))
		for decimals := 1; decimals <= 26; decimals++ {
			checkNumber(t, strconv.FormatFloat(tie, 'f', decimals, 64))
		}
	}
}
