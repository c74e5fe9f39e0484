package document

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

const (
	validID = "0a1b2c3d-0000-4000-8000-00000000000f"
	// validBody is a clean event, and validSummary is the result for any variant of it.
	validBody    = `{"product_id":"` + validID + `","product_name":"tënt ⛺","description":"","tags":[],"embedding":[1,-0.25,1500]}`
	validSummary = validID + ` "tënt ⛺" [] [1 -0.25 1500]`
)

func replaceInBody(old, replacement string) string {
	if !strings.Contains(validBody, old) {
		panic(old + " is not in the event")
	}
	return strings.Replace(validBody, old, replacement, 1)
}

func addMembers(members string) string { return replaceInBody(`"tags"`, members+`,"tags"`) }

func decode(t testing.TB, format Format, body string) (Event, error) {
	t.Helper()
	decoder, err := NewDecoder(format)
	if err != nil {
		t.Fatal(err)
	}
	return decoder.Decode([]byte(body))
}

func summarizeEvent(t *testing.T, e Event) string {
	t.Helper()
	text := e.ProductID + " deleted"
	if fields := mustReadObject(t, e.Document); !e.Deleted {
		text = fmt.Sprintf("%s %q %v %v", e.ProductID, fields["product_name"], fields["tags"], DecodeVector(e.Embedding))
	}
	if e.Version != nil {
		text += fmt.Sprint(" v", *e.Version)
	}
	if e.UpdatedAt != nil {
		text += " at " + e.UpdatedAt.UTC().Format(time.RFC3339Nano)
	}
	return text
}

const noonSummary = validSummary + " at 2024-05-01T12:00:00Z"

var validVariants = map[string]struct {
	format         Format
	body, expected string
}{
	"clean":                   {body: validBody},
	"byte-order mark":         {body: "\uFEFF" + validBody},
	"CRLF":                    {body: validBody + "\r\n"},
	"pretty-printed":          {body: strings.NewReplacer(",", " ,\r\n\t", ":", " : ", "[", "[\r\n  ", "]", "\r\n]", "{", "\n{\n", "}", "\n}\n").Replace(validBody)},
	"escaped non-ASCII":       {body: replaceInBody("ënt ⛺", `\u00EBnt \u26fa`)},
	"escaped names":           {body: strings.NewReplacer("embedding", `\u0065mbedding`, "product_id", `product\u005fid`).Replace(validBody)},
	"surrogate pair":          {body: replaceInBody("ënt ⛺", `\ud83c\udfd5`), expected: validID + ` "t🏕" [] [1 -0.25 1500]`},
	"escaped NUL":             {body: replaceInBody("ënt ⛺", `\u0000`), expected: validID + ` "t\x00" [] [1 -0.25 1500]`},
	"null tags":               {body: replaceInBody("[]", "null")},
	"no tags":                 {body: replaceInBody(`"tags":[],`, "")},
	"nulls for the rest":      {body: addMembers(`"op":null,"version":null,"updated_at":null`)},
	"exponents":               {body: replaceInBody("1,-0.25,1500", "1.0E0,-25e-2,1.5e+3")},
	"embedding first":         {body: `{"embedding":[1,-0.25,1500],` + replaceInBody(`,"embedding":[1,-0.25,1500]`, "")[1:]},
	"nested embedding":        {body: addMembers(`"image":{"embedding":[9]}`)},
	"upper-case id":           {body: replaceInBody(validID, strings.ToUpper(validID))},
	"id without hyphens":      {body: replaceInBody(validID, strings.ReplaceAll(validID, "-", ""))},
	"id in braces":            {body: replaceInBody(validID, "{"+validID+"}")},
	"id as an upper-case URN": {body: replaceInBody(validID, strings.ToUpper("urn:uuid:"+validID))},
	"id as a URN":             {body: replaceInBody(validID, "urn:uuid:"+validID)},
	"SKU":                     {Format{ProductIDFormat: IDFormatAny}, replaceInBody(validID, "Ab/1"), `Ab/1 "tënt ⛺" [] [1 -0.25 1500]`},
	"integer id":              {Format{ProductIDFormat: IDFormatAny}, replaceInBody(`"`+validID+`"`, "9007199254740993"), `9007199254740993 "tënt ⛺" [] [1 -0.25 1500]`},
	"op in capitals":          {body: addMembers(`"op":"UPSERT"`)},
	"bare delete":             {body: `{"op":"delete","product_id":"` + validID + `"}`, expected: validID + " deleted"},
	"delete, empty fields":    {body: `{"op":"Delete","product_id":"` + validID + `","product_name":null,"embedding":[]}`, expected: validID + " deleted"},
	"version above 2^53":      {body: addMembers(`"version":9007199254740993`), expected: validSummary + " v9007199254740993"},
	"version as a string":     {body: addMembers(`"version":"9223372036854775807"`), expected: validSummary + " v9223372036854775807"},
	"version as a float":      {body: addMembers(`"version":9.007199254740993e15`), expected: validSummary + " v9007199254740993"},
	"version zero":            {body: addMembers(`"version":0`), expected: validSummary + " v0"},
	"offset":                  {body: addMembers(`"updated_at":"2024-05-01T17:30:00+05:30"`), expected: noonSummary},
	"offset without colon":    {body: addMembers(`"updated_at":"2024-05-01T05:00:00.000-0700"`), expected: noonSummary},
	"Postgres's time":         {body: addMembers(`"updated_at":"2024-05-01 14:00:00+02"`), expected: noonSummary},
	"Ruby's time":             {body: addMembers(`"updated_at":"2024-05-01 12:00:00 UTC"`), expected: noonSummary},
	"Java's whole minute":     {body: addMembers(`"updated_at":"2024-05-01T14:00+02:00"`), expected: noonSummary},
	"lower-case time":         {body: addMembers(`"updated_at":"2024-05-01t12:00:00z"`), expected: noonSummary},
	"nanoseconds":             {body: addMembers(`"updated_at":"2024-05-01T12:00:00.000000001Z"`), expected: validSummary + " at 2024-05-01T12:00:00.000000001Z"},
	"zone from a setting":     {Format{UpdatedAtZone: "Europe/Berlin"}, addMembers(`"updated_at":"2024-05-01 14:00:00"`), noonSummary},
	"local whole minute":      {Format{UpdatedAtZone: "Europe/Berlin"}, addMembers(`"updated_at":"2024-05-01T14:00"`), noonSummary},
	"ordinary fields": {format: Format{OrdinaryFields: []string{"op", " version", "updated_at"}},
		body: addMembers(`"op":"delete","version":"2.1b","updated_at":"May"`)},
}

func TestDecode_ValidVariants(t *testing.T) {
	for name, c := range validVariants {
		if event, err := decode(t, c.format, c.body); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got, expected := summarizeEvent(t, event), cmp.Or(c.expected, validSummary); got != expected {
			t.Errorf("%s:\n got %s\nexpected %s", name, got, expected)
		}
	}
}

func encodeUTF16(text string) (encoded string) {
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded += string([]byte{byte(unit), byte(unit >> 8)})
	}
	return encoded
}

var invalidVariants = []struct {
	format         Format
	body, expected string
}{
	{body: " \n", expected: "message: empty"},
	{body: "[" + validBody + "]", expected: "message: must be one JSON object"},
	{body: validBody + "\n" + validBody, expected: "message: must be one JSON object, with nothing after it"},
	{body: encodeUTF16("\uFEFF" + validBody), expected: "message: must be one JSON object, in UTF-8"},
	{body: encodeUTF16(validBody), expected: "message: must be one JSON object, in UTF-8"},
	{body: validBody[:len(validBody)-3], expected: "embedding: the JSON ends too early"},
	{body: replaceInBody("ë", "\xff"), expected: "product_name: not valid JSON: invalid UTF-8"},
	{body: replaceInBody("ë", "\x00"), expected: "product_name: not valid JSON"},
	{body: replaceInBody("ë", `\ud83c`), expected: "product_name: not valid JSON: invalid surrogate pair"},
	{body: addMembers(`"op":"upsert","op":"delete"`), expected: "op: a name appears twice"},
	{body: addMembers(`"embedding":[2]`), expected: "embedding: a name appears twice"},
	{body: replaceInBody(`"product_id"`, `"productId"`), expected: "product_id: missing"},
	{body: replaceInBody(validID, "SKU-1"), expected: "product_id: not a UUID; set PRODUCT_ID_FORMAT=any"},
	{body: replaceInBody(validID, "("+validID+")"), expected: "product_id: not a UUID"},
	{Format{ProductIDFormat: IDFormatAny}, replaceInBody(validID, " "+validID+" "), "product_id: starts or ends with white space"},
	{Format{ProductIDFormat: IDFormatAny}, replaceInBody(validID, `a\u0000`), "product_id: holds a control character"},
	{Format{ProductIDFormat: IDFormatAny}, replaceInBody(`"`+validID+`"`, "1e3"), "product_id: a number must be written as a plain integer"},
	{body: replaceInBody(`"description":""`, `"description":null`), expected: "description: missing"},
	{body: replaceInBody(`"tënt ⛺"`, "7"), expected: "product_name: must be a string"},
	{body: replaceInBody("[]", `"a,b"`), expected: "tags: must be a list of strings"},
	{body: replaceInBody("[]", `[["a"]]`), expected: "tags: must be a list of strings"},
	{body: replaceInBody("[1,-0.25,1500]", "[]"), expected: "embedding: empty"},
	{body: replaceInBody("[1,-0.25,1500]", `"[1]"`), expected: "embedding: must be a list of numbers"},
	{body: replaceInBody("1500", "null"), expected: "embedding: must be a list of numbers"},
	{body: replaceInBody("1500", "NaN"), expected: "embedding: not valid JSON"},
	{body: replaceInBody("1500", "3.5e38"), expected: "embedding: holds a number too large for float32"},
	{body: addMembers(`"op":"delet"`), expected: "op: must be upsert or delete; if it means something else, set ORDINARY_FIELDS=op"},
	{body: addMembers(`"version":1.5`), expected: "version: must be a whole number"},
	{body: addMembers(`"version":"7.0"`), expected: "version: must be a whole number"},
	{body: addMembers(`"version":9223372036854775808`), expected: "version: must be a whole number"},
	{body: addMembers(`"version":1e999999999`), expected: "version: must be a whole number"},
	{body: addMembers(`"updated_at":"2024-05-01T12:00:00"`), expected: "updated_at: has no time zone; set UPDATED_AT_ZONE"},
	{body: addMembers(`"updated_at":1714564800`), expected: "updated_at: must be an RFC 3339 time"},
	{body: addMembers(`"updated_at":"01/05/2024"`), expected: "updated_at: must be an RFC 3339 time"},
	{body: addMembers(`"updated_at":"9999-12-31T00:00:00Z"`), expected: "updated_at: more than a day in the future"},
	{Format{UpdatedAtZone: "Europe/Berlin"}, addMembers(`"updated_at":"2024-10-27T02:30:00"`), "updated_at: happens twice"},
	{Format{UpdatedAtZone: "Europe/Berlin"}, addMembers(`"updated_at":"2024-03-31T02:30:00"`), "updated_at: never happens"},
}

func TestDecode_InvalidVariants(t *testing.T) {
	for _, c := range invalidVariants {
		if _, err := decode(t, c.format, c.body); err == nil || !strings.HasPrefix(err.Error(), c.expected) {
			t.Errorf("%q:\n got %v\nexpected %s", c.body, err, c.expected)
		}
	}
}

func TestDecode_Limits(t *testing.T) {
	for _, c := range []struct {
		limit int
		body  func(n int) string
	}{
		{MaxMessageBytes, func(n int) string { return replaceInBody(`""`, `"`+strings.Repeat("x", n-len(validBody))+`"`) }},
		{MaxNesting, func(n int) string { return addMembers(`"deep":` + strings.Repeat("[", n-1) + strings.Repeat("]", n-1)) }},
		{MaxDimensions, func(n int) string { return replaceInBody("1,-0.25,", strings.Repeat("0.5,", n-1)) }},
		{MaxIDBytes, func(n int) string { return replaceInBody(validID, strings.Repeat("x", n)) }},
	} {
		format := Format{ProductIDFormat: IDFormatAny}
		if _, err := decode(t, format, c.body(c.limit)); err != nil {
			t.Errorf("at the limit of %d: %v", c.limit, err)
		}
		if _, err := decode(t, format, c.body(c.limit+1)); err == nil || !strings.Contains(err.Error(), fmt.Sprint("limit of ", c.limit)) {
			t.Errorf("past the limit of %d: got %v", c.limit, err)
		}
	}
}

func TestDecode_EventSharesNoMemory(t *testing.T) {
	decoder, body := &Decoder{}, []byte(validBody)
	event, err := decoder.Decode(body)
	if err != nil {
		t.Fatal(err)
	}
	clear(body)
	if _, err := decoder.Decode([]byte(strings.NewReplacer("1", "2", "ë", "ö").Replace(validBody))); err != nil {
		t.Fatal(err)
	}
	if got := summarizeEvent(t, event); got != validSummary {
		t.Errorf("got %s", got)
	}
}
