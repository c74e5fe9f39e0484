package workers

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"indexrelay/document"
	"indexrelay/outbox"
)

// NewDamagedDocumentFailure returns the failure for an item whose Document cannot be parsed.
func NewDamagedDocumentFailure(err error) *Failure {
	return &Failure{Class: ErrorPermanent, Cause: "the stored document is damaged", Detail: err.Error()}
}

// ErrorClass attributes a failure to the sink or to the item, which determines the row's next state. Its
// values are the class label of indexrelay_sink_errors_total.
type ErrorClass string

// The classes of failure.
const (
	// ErrorUnavailable is a fault of the sink, such as a refused connection, overload, invalid credentials
	// or a missing target. The row is retried without limit.
	ErrorUnavailable ErrorClass = "unavailable"
	// ErrorTimeout is treated as ErrorUnavailable, or as ErrorUnknown if the item was sent alone and the
	// last successful write was much faster.
	ErrorTimeout ErrorClass = "timeout"
	// ErrorUnknown is any other failure. It counts towards MAX_ATTEMPTS only while other writes of the
	// same operation succeed.
	ErrorUnknown ErrorClass = "unclear"
	// ErrorPermanent means that the sink can never accept the item, so the row is dead at once. A request
	// that fails as a whole is bisected to find the item.
	ErrorPermanent ErrorClass = "refused"
)

// Failure describes why an item or a whole request was not written.
type Failure struct {
	Class ErrorClass
	// Cause is short, and equal for failures of the same kind: `retry --cause` matches it. It is logged,
	// so it must not contain product data.
	Cause string
	// Detail is the server's error message. It may contain product data, so only the row stores it
	// unredacted.
	Detail string
	// Reason is the part of Detail that the sink knows to be free of product data, if any.
	Reason string
}

// Error returns Cause, which is safe to log.
func (f *Failure) Error() string { return f.Cause }

// FormatDetail returns "cause: detail", for relay.outbox.last_error.
func (f *Failure) FormatDetail() string {
	if f.Detail == "" {
		return f.Cause
	}
	return f.Cause + ": " + f.Detail
}

const (
	// maxSummaryBytes bounds the server's text in a summary, and with it the cost of redaction.
	maxSummaryBytes = 300
	// minPartialWordBytes is the length from which a word is also redacted as part of a longer one.
	minPartialWordBytes = 4
)

var wordPattern = regexp.MustCompile(`[\pL\pM\pN]+`)

// Summarize returns the cause and the server's reason with no product text, for relay.sinks.last_error.
// Unless the sink has set Reason, it is Detail with "…" for each word that occurs in the request's items.
func (f *Failure) Summarize(items []outbox.Item) string {
	reason := cmp.Or(f.Reason, f.Detail)
	if reason == "" {
		return f.Cause
	}
	reason = strings.ToValidUTF8(reason[:min(len(reason), maxSummaryBytes)], "")
	if f.Reason == "" {
		reason = redactWords(reason, collectText(items))
	}
	return f.Cause + ": " + reason
}

// collectText returns the items' words in lower case between spaces, both escaped and unescaped.
func collectText(items []outbox.Item) string {
	var text []byte
	for _, item := range items {
		text = fmt.Appendf(text, " %s %s ", item.ProductID, item.Document)
		decoder := jsontext.NewDecoder(bytes.NewBuffer(item.Document), document.TrustedOptions...)
		for token, err := decoder.ReadToken(); err == nil; token, err = decoder.ReadToken() {
			text = append(append(text, token.String()...), ' ')
		}
	}
	return strings.Map(func(character rune) rune {
		if unicode.In(character, unicode.L, unicode.M, unicode.N) {
			return unicode.ToLower(character)
		}
		return ' '
	}, string(text))
}

func redactWords(reason, productText string) string {
	return wordPattern.ReplaceAllStringFunc(reason, func(word string) string {
		needle := strings.ToLower(word)
		if len(word) < minPartialWordBytes && len(word) == utf8.RuneCountInString(word) {
			needle = " " + needle + " "
		}
		if strings.Contains(productText, needle) {
			return "…"
		}
		return word
	})
}
