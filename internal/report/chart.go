package report

// A chart is built here, and drawn in chart_svg.go. gorun links no plotting library, because one such as gonum/plot
// parses its fonts at the start of every launch.

import (
	"fmt"
	"math"
)

// Lengths are in points. A chart fills a figure of page.html, two of which fit side by side at 1,100 pixels.
const (
	chartWidth  = 372
	chartHeight = 220

	maxLabelLength = 64
)

// The ends of error bars, as SVG paths relative to their centres.
const (
	verticalCap   = "m0 -2.5v5"
	horizontalCap = "m-2.5 0h5"
)

// These are Okabe and Ito's colours, which colour-blind readers can tell apart.
const (
	grey      = "#5a5a5a"
	vermilion = "#d55e00"
	blue      = "#0072b2"
	green     = "#009e73"
	purple    = "#cc79a7"
	orange    = "#e69f00"
	skyBlue   = "#56b4e9"
)

// seriesStyle is how one series looks, in the drawing and in the legend.
type seriesStyle struct {
	colour string
	marker string // an SVG path, relative to its centre
	symbol string // the marker as a character
	dashed bool
}

// styleOf returns the style of the series with the given index, such as a sweep's variant. The first is grey.
func styleOf(index int) seriesStyle {
	colours := []string{grey, vermilion, blue, green, purple, orange, skyBlue}
	shapes := []seriesStyle{
		{marker: "m-2.5 0a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0 -5 0", symbol: "●"},
		{marker: "m-2.2 -2.2h4.4v4.4h-4.4z", symbol: "■"},
		{marker: "m0 -3l2.8 5h-5.6z", symbol: "▲"},
	}

	style := shapes[index%len(shapes)]
	style.colour = colours[index%len(colours)]
	return style
}

func (s seriesStyle) withDashes() seriesStyle {
	s.dashed = true
	return s
}

// point is a data point. Below and above are the lengths of its error bar, if it has one.
type point struct {
	x, y         float64
	below, above float64
}

type points []point

// shape is some lines of one colour, in the units of the axes. A line may have only one point.
type shape struct {
	style  seriesStyle
	lines  []points
	stamp  string // an SVG path that is drawn at each point, if it is not empty
	filled bool
}

// rowLabel is text at the left edge of a chart's data area, at height y.
type rowLabel struct {
	y    float64
	text string
}

// chart is a plot under construction. Its axes grow to hold what is added.
type chart struct {
	x, y      axis
	height    float64
	shapes    []shape // a later one covers an earlier one
	rowLabels []rowLabel
	legend    []legendEntry
	err       error // [chart.figure] returns it
}

func newChart(xLabel, yLabel string) *chart {
	return &chart{x: newAxis(xLabel), y: newAxis(yLabel), height: chartHeight}
}

func (c *chart) add(added shape) {
	for _, line := range added.lines {
		for _, p := range line {
			if !isFinite(p.x) || !isFinite(p.y) {
				c.err = fmt.Errorf("the chart along %q cannot show the point (%g, %g)", c.x.label, p.x, p.y)
				return
			}

			c.x.include(p.x)
			c.y.include(p.y)
		}
	}

	c.shapes = append(c.shapes, added)
}

func isFinite(value float64) bool {
	return !math.IsNaN(value) && !math.IsInf(value, 0)
}

// addMarkers draws a marker at each point, and names them in the legend unless the label is empty.
func (c *chart) addMarkers(style seriesStyle, label string, data points) {
	markers := shape{style: style, stamp: style.marker, filled: true}
	for _, p := range data {
		markers.lines = append(markers.lines, points{p})
	}
	c.add(markers)

	if label != "" && len(data) > 0 {
		c.legend = append(c.legend, legendEntry{Symbol: style.symbol, Colour: style.colour, Label: label})
	}
}

func (c *chart) addLine(style seriesStyle, data points) {
	c.add(shape{style: style, lines: []points{data}})
}

func (c *chart) addXErrorBars(style seriesStyle, data points) {
	bars := shape{style: style, stamp: verticalCap}
	for _, p := range data {
		bars.lines = append(bars.lines, points{{x: p.x - p.below, y: p.y}, {x: p.x + p.above, y: p.y}})
	}
	c.add(bars)
}

func (c *chart) addYErrorBars(style seriesStyle, data points) {
	bars := shape{style: style, stamp: horizontalCap}
	for _, p := range data {
		bars.lines = append(bars.lines, points{{x: p.x, y: p.y - p.below}, {x: p.x, y: p.y + p.above}})
	}
	c.add(bars)
}
