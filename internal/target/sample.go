package target

import (
	"cmp"
	"slices"
	"sync"

	"indexrelay/internal/humanize"
)

// Sample counts the products of one category and keeps some as examples. It is safe for concurrent use.
type Sample struct {
	Count    int64     `json:"count"`
	Examples []Example `json:"examples,omitempty"`

	mu sync.Mutex
}

// Example identifies a product by its id, or an unknown item by the sink's key.
type Example struct {
	ID     string `json:"id"`
	Detail string `json:"detail,omitempty"`
}

// Add counts example, and keeps it if there are fewer than maxExamples.
func (s *Sample) Add(example Example, maxExamples int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Count++; len(s.Examples) < maxExamples {
		s.Examples = append(s.Examples, example)
	}
}

// FormatRows returns a table row for each example, sorted by id. Each row starts with leadingCells.
func (s *Sample) FormatRows(leadingCells ...string) (rows [][]string) {
	for _, example := range slices.SortedFunc(slices.Values(s.Examples), func(a, b Example) int { return cmp.Compare(a.ID, b.ID) }) {
		rows = append(rows, append(slices.Clone(leadingCells), example.ID, example.Detail))
	}
	if omittedCount := s.Count - int64(len(s.Examples)); omittedCount > 0 && len(rows) > 0 {
		rows = append(rows, append(slices.Clone(leadingCells), "and "+humanize.FormatCount(omittedCount)+" more", "see --show"))
	}
	return rows
}
