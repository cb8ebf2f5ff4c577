package report

import (
	"bytes"
	"cmp"
	"math"

	"gonum.org/v1/plot"

	"github.com/gorun/gorun/internal/analyze/fit"
	"github.com/gorun/gorun/units"
)

// textPlotRow places a row's times between low and high.
func textPlotRow(row fit.Row, low, high float64) string {
	const width = 48
	column := func(time float64) int { return int(math.Round(width * math.Log(time/low) / math.Log(high/low))) }
	measured, fitted := column(row.MeasuredUS), column(row.FittedUS)
	cells := bytes.Repeat([]byte{' '}, width+1)
	if cells[measured], cells[fitted] = 'o', '+'; measured == fitted {
		cells[measured] = '*'
	}
	return "|" + string(cells)
}

// powerTicks labels whole numbers on an axis of exponents.
func powerTicks(label func(exponent float64) string) plot.Ticker {
	return plot.TickerFunc(func(low, high float64) (ticks []plot.Tick) {
		const most = 7
		step := max(1, math.Ceil((high-low)/most))
		for exponent := step * math.Ceil(low/step); exponent <= high; exponent += step {
			ticks = append(ticks, plot.Tick{Value: exponent, Label: label(exponent)})
		}
		return ticks
	})
}

func fitPlots(f *fit.Fit) (section, error) {
	var measured, errors marks
	for _, row := range f.Rows {
		x := math.Log2(float64(row.Bytes))
		measured, errors = append(measured, mark{x: x, y: math.Log10(row.MeasuredUS)}), append(errors, mark{x: x, y: row.ErrorPct})
	}
	times, residuals := newChart("size", "time"), newChart("size", "error of the fit, %")
	times.points(0, "measured", measured)
	for i, segment := range f.Segments {
		const pieces = 40
		from, to := math.Log2(float64(segment.FromBytes)), math.Log2(float64(segment.ToBytes))
		var fitted marks
		for piece := range pieces + 1 {
			x := from + (to-from)*float64(piece)/pieces
			size := min(max(math.Exp2(x), float64(segment.FromBytes)), float64(segment.ToBytes))
			fitted = append(fitted, mark{x: x, y: math.Log10(f.TimeAt(size))})
		}
		times.line(i+1, 0, fitted)
	}
	times.Y.Min, times.Y.Max = math.Floor(times.Y.Min), math.Ceil(times.Y.Max)
	times.Y.Tick.Marker = powerTicks(func(exponent float64) string { return units.FormatMicros(math.Pow(10, exponent)) })
	residuals.line(0, 2, marks{{x: errors[0].x}, {x: errors[len(errors)-1].x}})
	residuals.points(0, "", errors)
	residuals.Y.Min, residuals.Y.Max = min(residuals.Y.Min, -1), max(residuals.Y.Max, 1)

	s := section{Heading: "The fit", Text: "Each coloured line is a segment. Size and time are on log scales."}
	var failed error
	for i, c := range []*chart{times, residuals} {
		c.X.Min, c.X.Max = math.Floor(c.X.Min), math.Ceil(c.X.Max)
		c.X.Tick.Marker = powerTicks(func(exponent float64) string { return units.FormatSize(int64(math.Exp2(exponent))) })
		svg, err := c.svg(0.95*chartWidth, chartHeight)
		s.Figures, failed = append(s.Figures, figure{[]string{"Time", "Residuals"}[i], svg}), cmp.Or(failed, err)
	}
	return s, failed
}
