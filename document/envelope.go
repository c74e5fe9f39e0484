package document

import (
	"encoding/json/jsontext"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

func newReservedFieldError(field, problem string) error {
	return &ValidationError{field, fmt.Sprintf("%s; if it means something else, set ORDINARY_FIELDS=%s", problem, field)}
}

// getScalarText is a string's content, or any other value as written.
func getScalarText(value jsontext.Value) string {
	if value.Kind() == '"' {
		return string(unquote(value))
	}
	return string(value)
}

func readOp(value jsontext.Value) (deleted bool, err error) {
	op := getScalarText(value)
	if deleted = strings.EqualFold(op, "delete"); !deleted && !strings.EqualFold(op, "upsert") {
		return false, newReservedFieldError("op", "must be upsert or delete")
	}
	return deleted, nil
}

// boundedNumberPattern bounds the work that a large exponent causes.
var boundedNumberPattern = regexp.MustCompile(`^-?\d{1,30}(\.\d{1,30})?([eE][-+]?\d{1,2})?$`)

func readVersion(value jsontext.Value) (*int64, error) {
	text := getScalarText(value)
	version, err := strconv.ParseInt(text, 10, 64)
	if err == nil {
		return &version, nil
	}
	// Some libraries print whole numbers as 7.0 or 1e3. In a string, "7.0" is a release's name.
	if value.Kind() == '0' && boundedNumberPattern.MatchString(text) {
		if exact, ok := new(big.Rat).SetString(text); ok && exact.IsInt() && exact.Num().IsInt64() {
			version = exact.Num().Int64()
			return &version, nil
		}
	}
	return nil, newReservedFieldError("version", "must be a whole number that fits in 64 bits")
}

const localLayout = "2006-01-02T15:04:05"

// zonedLayouts are RFC 3339 and the offsets that Java, Postgres and Ruby print.
var zonedLayouts = []string{time.RFC3339, localLayout + "Z0700", localLayout + "Z07", localLayout + " -0700", localLayout + " UTC"}

func readTime(value jsontext.Value, zone *time.Location) (*time.Time, error) {
	text := strings.ToUpper(getScalarText(value))
	if len(text) > 10 && text[10] == ' ' {
		text = text[:10] + "T" + text[11:]
	}
	if minutes := len("2006-01-02T15:04"); len(text) >= minutes && !strings.HasPrefix(text[minutes:], ":") {
		text = text[:minutes] + ":00" + text[minutes:] // Java leaves out seconds that are zero
	}
	for _, layout := range zonedLayouts {
		if at, err := time.Parse(layout, text); err == nil {
			return checkFutureLimit(at)
		}
	}
	wall, err := time.Parse(localLayout, text)
	if err != nil {
		return nil, newReservedFieldError("updated_at", "must be an RFC 3339 time, such as 2024-05-01T12:00:00Z")
	} else if zone == nil {
		return nil, newReservedFieldError("updated_at", "has no time zone; set UPDATED_AT_ZONE to the producer's zone")
	}
	at, _ := time.ParseInLocation(localLayout, text, zone)
	if at.Format(localLayout) != wall.Format(localLayout) {
		return nil, &ValidationError{"updated_at", "never happens in UPDATED_AT_ZONE, as the clocks go forward; check that setting"}
	} else if isAmbiguousLocalTime(at) {
		return nil, &ValidationError{"updated_at", "happens twice in UPDATED_AT_ZONE as the clocks go back; send it with its offset"}
	}
	return checkFutureLimit(at)
}

func isAmbiguousLocalTime(at time.Time) bool {
	_, before := at.Add(-24 * time.Hour).Zone()
	_, after := at.Add(24 * time.Hour).Zone()
	shift := time.Duration(before-after) * time.Second
	wall := at.Format(localLayout)
	return shift > 0 && (at.Add(shift).Format(localLayout) == wall || at.Add(-shift).Format(localLayout) == wall)
}

func checkFutureLimit(at time.Time) (*time.Time, error) {
	if time.Until(at) > MaxFuture {
		return nil, newReservedFieldError("updated_at", "more than a day in the future, where it would shadow later events")
	}
	return &at, nil
}
