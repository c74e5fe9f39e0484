package main

import (
	"fmt"
	"io"
	"strings"
)

// report prints tables as they are measured, and the targets last.
type report struct {
	out         io.Writer
	comparisons []string
	bars        []barGroup
}

func (r *report) printf(format string, args ...any) { fmt.Fprintf(r.out, format, args...) }

func (r *report) printTableHeader(title string, columns ...string) {
	r.printf("\n### %s\n\n| %s |\n|%s\n", title, strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}

// target is a bound on the ratio of two figures.
type target struct {
	ratio        float64
	isUpperBound bool
}

func atLeast(ratio float64) target { return target{ratio, false} }
func atMost(ratio float64) target  { return target{ratio, true} }

func (r *report) addComparison(metric, baselineName string, value, baseline float64, expected target) {
	ratio, sign, result := value/baseline, "≥", "met"
	if expected.isUpperBound {
		sign = "≤"
	}
	if met := expected.isUpperBound && ratio <= expected.ratio || !expected.isUpperBound && ratio >= expected.ratio; !met {
		result = "**missed**"
	}
	r.comparisons = append(r.comparisons, fmt.Sprintf("| %s | %s | %s: %s | %.2f | %s %g | %s |\n",
		metric, formatNumber(value), baselineName, formatNumber(baseline), ratio, sign, expected.ratio, result))
}

func formatNumber(value float64) string {
	if value < 100 {
		return fmt.Sprintf("%.3g", value)
	}
	return fmt.Sprintf("%.0f", value)
}

func (r *report) printTargets() {
	r.printTableHeader("Targets", "measure", "indexrelay", "against", "ratio", "target", "result")
	r.printf("%s", strings.Join(r.comparisons, ""))
}
