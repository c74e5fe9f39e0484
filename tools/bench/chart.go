package main

import "fmt"

type bar struct {
	label string
	value float64
}

type barGroup struct {
	title string
	bars  []bar
}

// renderChart draws events per second as horizontal SVG bars on one scale.
func renderChart(groups []barGroup) []byte {
	const width, remaining, longest, line = 720, 130, 520, 20
	largest := 0.0
	for _, group := range groups {
		for _, b := range group.bars {
			largest = max(largest, b.value)
		}
	}
	var body []byte
	y := 8
	for _, group := range groups {
		y += line
		body = fmt.Appendf(body, `<text x="12" y="%d" font-weight="bold">%s, events/s</text>`+"\n", y, group.title)
		for _, b := range group.bars {
			y += line
			colour, length := "#9aa5b1", b.value/largest*longest
			if b.label == relayName {
				colour = "#1f6feb"
			}
			body = fmt.Appendf(body, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.0f" height="15" fill="%s"/><text x="%.0f" y="%d">%.0f</text>`+"\n",
				remaining-8, y, b.label, remaining, y-12, length, colour, remaining+length+6, y, b.value)
		}
		y += line / 2
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, width, y+8, body)
}
