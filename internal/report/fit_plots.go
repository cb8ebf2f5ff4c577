package report

import (
	"bytes"
	"math"

	"github.com/gorun/gorun/internal/analyze/fit"
	"github.com/gorun/gorun/units"
)

const (
	textPlotWidth = 48 // characters
	// A segment is curved on logarithmic axes, so it is drawn as this many straight lines.
	linesPerSegment = 40
)

// addTextPlot adds a column to the table of residuals, which plots each row's measured and fitted time.
func addTextPlot(residuals *table, rows []fit.Row) {
	low, high := math.Inf(1), 0.0
	for _, row := range rows {
		low = min(low, row.MeasuredUS, row.FittedUS)
		high = max(high, row.MeasuredUS, row.FittedUS)
	}
	high = max(high, 2*low) // so that nearly equal times look equal

	position := func(time float64) int {
		return int(math.Round(textPlotWidth * math.Log(time/low) / math.Log(high/low)))
	}

	residuals.Header = append(residuals.Header, "time on a log scale: o measured, + fitted, * both")
	for i, row := range rows {
		measured, fitted := position(row.MeasuredUS), position(row.FittedUS)

		line := bytes.Repeat([]byte{' '}, textPlotWidth+1)
		line[measured] = 'o'
		line[fitted] = '+'
		if measured == fitted {
			line[measured] = '*'
		}
		residuals.Rows[i] = append(residuals.Rows[i], "|"+string(line))
	}
}

func fitPlots(f *fit.Fit) (section, error) {
	times, err := timeChart(f).figure("Time")
	if err != nil {
		return section{}, err
	}

	residuals, err := residualChart(f).figure("Residuals")
	if err != nil {
		return section{}, err
	}

	return section{
		Heading: "The fit",
		Text:    "Each coloured line is a segment. Size and time are on log scales.",
		Figures: []figure{times, residuals},
	}, nil
}

// timeChart plots log10 of the time against log2 of the size.
func timeChart(f *fit.Fit) *chart {
	var measured points
	for _, row := range f.Rows {
		measured = append(measured, point{x: math.Log2(float64(row.Bytes)), y: math.Log10(row.MeasuredUS)})
	}

	c := newChart("size", "time")
	c.addMarkers(styleOf(0), "", measured)
	for i, segment := range f.Segments {
		c.addLine(styleOf(i+1), fittedCurve(f, float64(segment.FromBytes), float64(segment.ToBytes)))
	}

	labelLogAxis(&c.x, sizeLabel)
	labelLogAxis(&c.y, func(exponent float64) string { return units.FormatMicros(math.Pow(10, exponent)) })
	return c
}

func fittedCurve(f *fit.Fit, fromBytes, toBytes float64) points {
	from, to := math.Log2(fromBytes), math.Log2(toBytes)

	var curve points
	for i := range linesPerSegment + 1 {
		x := from + (to-from)*float64(i)/linesPerSegment
		size := min(max(math.Exp2(x), fromBytes), toBytes) // rounding must not reach into the next segment
		curve = append(curve, point{x: x, y: math.Log10(f.TimeAt(size))})
	}
	return curve
}

func residualChart(f *fit.Fit) *chart {
	var residuals points
	for _, row := range f.Rows {
		residuals = append(residuals, point{x: math.Log2(float64(row.Bytes)), y: row.ErrorPct})
	}
	zero := points{{x: residuals[0].x}, {x: residuals[len(residuals)-1].x}}

	c := newChart("size", "error of the fit, %")
	c.addLine(styleOf(0).withDashes(), zero)
	c.addMarkers(styleOf(0), "", residuals)

	labelLogAxis(&c.x, sizeLabel)
	// At least ±1% is shown, so that a close fit looks close.
	c.y.include(-1)
	c.y.include(1)
	return c
}

func sizeLabel(exponent float64) string {
	return units.FormatSize(int64(math.Exp2(exponent)))
}

// labelLogAxis extends an axis of exponents to whole numbers, and puts ticks at some of them.
func labelLogAxis(a *axis, label func(exponent float64) string) {
	a.min = math.Floor(a.min)
	a.max = math.Ceil(a.max)

	var ticks []tick
	step := max(1, math.Ceil((a.max-a.min)/(maxTicks-1)))
	for exponent := step * math.Ceil(a.min/step); exponent <= a.max; exponent += step {
		ticks = append(ticks, tick{value: exponent, label: label(exponent)})
	}
	a.ticks = ticks
}
