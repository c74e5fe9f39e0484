package postgres

import (
	"strings"
)

// maxTextBytes bounds ids and error texts; a longer message id would not fit its index.
const maxTextBytes = 1000

// SanitizeText makes external text valid for a text column, which refuses NUL and invalid UTF-8.
func SanitizeText(text string) string {
	text = text[:min(len(text), maxTextBytes)]
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}
