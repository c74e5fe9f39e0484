package fakeqdrant

import (
	"errors"
	"slices"

	"github.com/qdrant/go-client/qdrant"
)

type predicate func(point) bool

// filterPoints returns the points that match filter, sorted by id.
func (c *collection) filterPoints(filter *qdrant.Filter) ([]point, error) {
	matches, err := compileFilter(filter)
	if err != nil {
		return nil, err
	}
	var found []point
	for _, p := range c.points {
		if matches(p) {
			found = append(found, p)
		}
	}
	slices.SortFunc(found, func(a, b point) int { return a.id.compare(b.id) })
	return found, nil
}

// compileFilter converts filter to a predicate. A nil filter matches every point.
func compileFilter(filter *qdrant.Filter) (predicate, error) {
	if filter.GetMinShould() != nil {
		return nil, newUnsupportedError("min_should")
	}
	must, mustErr := compileConditions(filter.GetMust())
	mustNot, mustNotErr := compileConditions(filter.GetMustNot())
	should, shouldErr := compileConditions(filter.GetShould())
	return func(p point) bool {
		isMatch := func(matches predicate) bool { return matches(p) }
		isMismatch := func(matches predicate) bool { return !matches(p) }
		return !slices.ContainsFunc(must, isMismatch) && !slices.ContainsFunc(mustNot, isMatch) &&
			(len(should) == 0 || slices.ContainsFunc(should, isMatch))
	}, errors.Join(mustErr, mustNotErr, shouldErr)
}

func compileConditions(conditions []*qdrant.Condition) ([]predicate, error) {
	predicates := make([]predicate, len(conditions))
	for i, condition := range conditions {
		var err error
		if predicates[i], err = compileCondition(condition); err != nil {
			return nil, err
		}
	}
	return predicates, nil
}

func compileCondition(condition *qdrant.Condition) (predicate, error) {
	switch c := condition.GetConditionOneOf().(type) {
	case *qdrant.Condition_Filter:
		return compileFilter(c.Filter)
	case *qdrant.Condition_HasId:
		ids := map[pointID]bool{}
		for _, input := range c.HasId.GetHasId() {
			id, err := parseID(input)
			if err != nil {
				return nil, err
			}
			ids[id] = true
		}
		return func(p point) bool { return ids[p.id] }, nil
	case *qdrant.Condition_Field:
		if bounds := c.Field.GetRange(); bounds != nil {
			return func(p point) bool { return isInRange(p.payload[c.Field.GetKey()], bounds) }, nil
		}
	}
	return nil, newUnsupportedError("conditions other than has_id and range")
}

func isInRange(value *qdrant.Value, bounds *qdrant.Range) bool {
	var x float64
	switch v := value.GetKind().(type) {
	case *qdrant.Value_IntegerValue:
		x = float64(v.IntegerValue)
	case *qdrant.Value_DoubleValue:
		x = v.DoubleValue
	case *qdrant.Value_ListValue:
		return slices.ContainsFunc(v.ListValue.GetValues(), func(item *qdrant.Value) bool { return isInRange(item, bounds) })
	default:
		return false
	}
	return (bounds.Gt == nil || x > *bounds.Gt) && (bounds.Gte == nil || x >= *bounds.Gte) &&
		(bounds.Lt == nil || x < *bounds.Lt) && (bounds.Lte == nil || x <= *bounds.Lte)
}
