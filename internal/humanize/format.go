// Package humanize formats numbers, durations, times and shell arguments for display.
package humanize

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// FormatCount formats n with thousands separators.
func FormatCount(n int64) string {
	text := strconv.FormatInt(n, 10)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// FormatQuantity formats n with a singular or plural noun, such as "1 row" or "2,000 rows".
func FormatQuantity(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return FormatCount(n) + " " + noun
}

// FormatRate formats a number of items per second.
func FormatRate(perSecond float64) string {
	if perSecond > 0 && perSecond < 10 {
		return fmt.Sprintf("%.1f/s", perSecond)
	}
	return FormatCount(int64(math.Round(perSecond))) + "/s"
}

// FormatSeconds formats a duration in its two largest units.
func FormatSeconds(seconds float64) string {
	switch wholeSeconds := int64(seconds); {
	case seconds > 0 && seconds < 10:
		return fmt.Sprintf("%.1fs", seconds)
	case wholeSeconds < 60:
		return fmt.Sprintf("%ds", wholeSeconds)
	case wholeSeconds < 3600:
		return fmt.Sprintf("%dm %ds", wholeSeconds/60, wholeSeconds%60)
	case wholeSeconds < 86400:
		return fmt.Sprintf("%dh %dm", wholeSeconds/3600, wholeSeconds/60%60)
	default:
		return fmt.Sprintf("%dd %dh", wholeSeconds/86400, wholeSeconds/3600%24)
	}
}

// FormatTime formats a timestamp in UTC, or returns "undated" if IsDated is false.
func FormatTime(at time.Time) string {
	if !IsDated(at) {
		return "undated"
	}
	return at.UTC().Format("2006-01-02 15:04:05.000Z")
}

// IsDated is false for the sentinel timestamp of an import without --as-of, which is outside the years 0 to 9999.
func IsDated(at time.Time) bool { return at.Year() >= 0 && at.Year() <= 9999 }

var safeShellWordPattern = regexp.MustCompile(`^[\w.:@/][\w.:@/-]*$`)

// QuoteShellWord quotes untrusted text as one argument of a suggested shell command.
func QuoteShellWord(text string) string {
	if safeShellWordPattern.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Truncate limits text to maxRunes runes, and appends an ellipsis if it removed any.
func Truncate(text string, maxRunes int) string {
	for i := range text {
		if maxRunes--; maxRunes < 0 {
			return text[:i] + "…"
		}
	}
	return text
}
