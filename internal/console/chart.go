package console

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// The size of a chart's SVG view box.
const (
	chartWidth  = 300
	chartHeight = 100
)

// chart is a time series of one sink.
type chart struct {
	Title string
	// Top is the maximum of the y axis, and Span the length of the x axis in seconds.
	Top  int64
	Span float64
	// Line and Area are SVG point lists.
	Line, Area string
}

func newChart(title, sink string, history []sample, getValue func(sample) float64) chart {
	var sinkSamples []sample
	maxValue := 0.0
	for _, s := range history {
		if s.sink == sink {
			sinkSamples, maxValue = append(sinkSamples, s), max(maxValue, getValue(s))
		}
	}
	c := chart{Title: title, Top: roundUpAxisLimit(maxValue), Span: time.Minute.Seconds()}
	if len(sinkSamples) == 0 {
		return c
	}
	end := sinkSamples[len(sinkSamples)-1].at
	c.Span = max(c.Span, end.Sub(sinkSamples[0].at).Seconds())
	getX := func(s sample) float64 { return chartWidth * (1 - end.Sub(s.at).Seconds()/c.Span) }
	points := make([]string, len(sinkSamples))
	for i, s := range sinkSamples {
		points[i] = fmt.Sprintf("%.1f,%.1f", getX(s), chartHeight*(1-getValue(s)/float64(c.Top)))
	}
	c.Line = strings.Join(points, " ")
	c.Area = fmt.Sprintf("%.1f,%d %s %d,%[2]d", getX(sinkSamples[0]), chartHeight, c.Line, chartWidth)
	return c
}

// roundUpAxisLimit returns the smallest of 10, 20, 50, 100, 200 and so on that is at least value.
func roundUpAxisLimit(value float64) int64 {
	power := math.Pow(10, math.Floor(math.Log10(max(value, 10))))
	for _, step := range []float64{1, 2, 5} {
		if value <= step*power {
			return int64(step * power)
		}
	}
	return int64(10 * power)
}
