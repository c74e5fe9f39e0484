package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// results are the measurements of each variant, by label.
type results map[string][]measurement

func (r results) computeMedian(label string, getValue func(measurement) float64) float64 {
	values := make([]float64, len(r[label]))
	for i, result := range r[label] {
		values[i] = getValue(result)
	}
	return computePercentile(values, 0.5)
}

// formatCPUByProcess lists the median CPU time of each process that used at least 0.5 µs per event.
func (r results) formatCPUByProcess(label string) string {
	var costs []string
	for _, name := range slices.Sorted(maps.Keys(r[label][0].cpu)) {
		if cost := r.computeMedian(label, func(m measurement) float64 { return m.cpu[name] }); cost >= 0.5 {
			costs = append(costs, fmt.Sprintf("%s %.0f", name, cost))
		}
	}
	return strings.Join(costs, ", ")
}

func computePercentile(values []float64, quantile float64) float64 {
	return slices.Sorted(slices.Values(values))[int(quantile*float64(len(values)))]
}

func getRate(m measurement) float64 { return m.rate }

func getOwnCPU(m measurement) float64 { return m.ownCPU }

// getTotalCPU returns the CPU time of the contender and the servers, excluding the harness.
func getTotalCPU(m measurement) (total float64) {
	for name, cpu := range m.cpu {
		if name != harnessName {
			total += cpu
		}
	}
	return total
}

func getMemory(m measurement) float64 { return m.memory }
