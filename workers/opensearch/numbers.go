package opensearch

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"math"
	"math/big"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"indexrelay/document"
	"indexrelay/outbox"
	"indexrelay/workers"
)

// inexactNumberCause names no field, because a nested key can be product data.
const inexactNumberCause = "a number does not fit its field's type"

var (
	integerTypes = []string{"byte", "short", "integer", "long", "unsigned_long"}
	// significandBits has the precision of each floating-point type.
	significandBits = map[string]int{"double": 53, "scaled_float": 53, "float": 24, "half_float": 11}
	// largeIntegerTypes is in ascending order of preference for a field with several large integers.
	largeIntegerTypes = []string{"double", "long", "unsigned_long"}
)

// numberCheck finds the numbers that OpenSearch would accept and then index as another value.
type numberCheck struct {
	mapping *indexMapping
	// failures has a failure or nil for each item.
	failures    []*workers.Failure
	hasUnmapped bool
	// largeIntegers maps each unmapped path with an integer beyond 2^53 to the type that holds it.
	largeIntegers map[string]string
}

func (s *Sink) checkNumbers(mapping *indexMapping, items []outbox.Item) *numberCheck {
	check := &numberCheck{mapping: mapping, failures: make([]*workers.Failure, len(items)), largeIntegers: map[string]string{}}
	if !slices.ContainsFunc(s.spec.Fields, func(path string) bool {
		topLevel, _, _ := strings.Cut(path, ".")
		return mayIndexNumbers(mapping.findField(path)) || mayIndexNumbers(mapping.findField(topLevel))
	}) {
		return check
	}
	var fields document.FieldReader
	for i, item := range items {
		if !item.Deleted {
			// appendSource reports a damaged document.
			_ = fields.VisitFields(item.Document, s.spec.Fields, func(name string, value jsontext.Value) { check.checkValue(i, name, value) })
		}
	}
	return check
}

// mayIndexNumbers takes nil for a field that is not mapped yet.
func mayIndexNumbers(field *fieldMapping) bool {
	return field == nil || field.isNumeric() || field.isParsedObject()
}

func (c *numberCheck) checkValue(itemIndex int, path string, value jsontext.Value) {
	field, kind := c.mapping.findField(path), value.Kind()
	numeric := field != nil && field.isNumeric()
	switch {
	case !mayIndexNumbers(field):
	case kind == '{' || kind == '[':
		for childPath, child := range document.IterateChildren(path, value) {
			c.checkValue(itemIndex, childPath, child)
		}
	case field == nil && kind == '0':
		c.hasUnmapped = true
		if fieldType := selectLargeIntegerType(string(value)); fieldType != "" {
			c.largeIntegers[path] = selectPreferredType(c.largeIntegers[path], fieldType)
		}
	case numeric && (kind == '0' || kind == '"') && !field.canRepresentNumber(getScalarText(value)):
		c.failures[itemIndex] = &workers.Failure{Class: workers.ErrorPermanent, Cause: inexactNumberCause, Detail: fmt.Sprintf(
			"field %q has type %s, which cannot hold %.40s; give it another type in OPENSEARCH_MAPPING_FILE and run `indexrelay rebuild`", path, field.Type, value)}
	}
}

// getScalarText returns a string's content, or any other value's JSON text.
func getScalarText(value jsontext.Value) string {
	if value.Kind() == '"' {
		value, _ = jsontext.AppendUnquote(nil, value) // invalid UTF-8 becomes U+FFFD
	}
	return string(value)
}

func isIntegerLiteral(text string) bool { return !strings.ContainsAny(text, ".eE") }

// selectLargeIntegerType returns "" unless text is an integer in the range where a double has gaps.
func selectLargeIntegerType(text string) string {
	if number, _ := strconv.ParseFloat(text, 64); !isIntegerLiteral(text) || math.Abs(number) < 1<<53 {
		return ""
	} else if _, err := strconv.ParseInt(text, 10, 64); err == nil {
		return "long"
	} else if _, err := strconv.ParseUint(text, 10, 64); err == nil {
		return "unsigned_long"
	}
	return "double"
}

func selectPreferredType(first, second string) string {
	if slices.Index(largeIntegerTypes, second) > slices.Index(largeIntegerTypes, first) {
		return second
	}
	return first
}

func (f *fieldMapping) isNumeric() bool {
	return significandBits[f.Type] > 0 || slices.Contains(integerTypes, f.Type)
}

// canRepresentNumber reports whether a numeric field keeps an integer's digits and a decimal's fraction. It
// is also true for text that is malformed or out of range, which OpenSearch handles itself.
func (f *fieldMapping) canRepresentNumber(text string) bool {
	bits, integer := significandBits[f.Type], isIntegerLiteral(text)
	// An explicit coerce parameter is the mapping's own rule for fractions.
	if bits > 0 && !integer || bits == 0 && (integer || f.Coerce != nil) {
		return true
	}
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(number) {
		return true
	}
	if math.Abs(number) >= 1<<53 {
		if exact, _, err := big.ParseFloat(text, 10, 1024, big.ToZero); err == nil && exact.Cmp(big.NewFloat(number)) != 0 {
			return false
		}
	}
	return f.roundNumber(number) == number
}

// roundNumber returns the value that a numeric field indexes for number.
func (f *fieldMapping) roundNumber(number float64) float64 {
	switch f.Type {
	case "double":
		return number
	case "float":
		return float64(float32(number))
	case "half_float":
		_, exponent := math.Frexp(number)
		step := math.Ldexp(1, max(exponent-significandBits[f.Type], -24))
		return math.RoundToEven(float64(float32(number))/step) * step
	case "scaled_float":
		return min(max(math.Floor(number*f.ScalingFactor+0.5), math.MinInt64), math.MaxInt64) / f.ScalingFactor
	}
	return math.Trunc(number)
}

// prepareMapping checks the items against the current mapping. It first maps new fields that have
// large integers, because a dynamic template cannot depend on a value.
func (s *Sink) prepareMapping(ctx context.Context, items []outbox.Item) (*numberCheck, error) {
	if index := s.index.Load(); index != nil {
		if check := s.checkNumbers(&index.Mappings, items); !check.hasUnmapped {
			return check, nil
		}
	}
	check, err := s.recheckNumbers(ctx, items)
	if err != nil || len(check.largeIntegers) == 0 {
		return check, err
	}
	for path, fieldType := range check.largeIntegers {
		if !check.mapping.usesDefaultTemplates(path) {
			continue
		}
		// After a 400, the field is either mapped by now or rejected again with its document.
		_, requestErr := s.sendRequest(ctx, http.MethodPut, "/"+s.spec.Target+"/_mapping?write_index_only=true", check.mapping.buildPatch(path, fieldType))
		if requestErr != nil && requestErr.status != http.StatusBadRequest {
			return nil, requestErr
		}
	}
	return s.recheckNumbers(ctx, items)
}

// recheckNumbers reads the mapping again, and checks the items against it.
func (s *Sink) recheckNumbers(ctx context.Context, items []outbox.Item) (*numberCheck, error) {
	index, err := s.loadIndex(ctx)
	if err != nil {
		return nil, err
	}
	return s.checkNumbers(&index.Mappings, items), nil
}
