package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/gorun/gorun/internal/analyze/fit"
	"github.com/gorun/gorun/units"
)

// Fit writes a collective's model, as "text" or "html".
func Fit(w io.Writer, format string, f *fit.Fit) error {
	head := document{Title: "Latency and bandwidth", Facts: fitFacts(f), Warnings: f.Warnings}
	if f.Device == "cpu" {
		head.Notes = []string{CPUNotice}
	}
	segments := tableSection("Segments: time = α + size / algbw", "from", "to", "α", "algbw GB/s", "busbw GB/s")
	for _, s := range f.Segments {
		segments.addRow(units.FormatSize(s.FromBytes), units.FormatSize(s.ToBytes), units.FormatMicros(s.AlphaUS), bandwidthText(s.AlgorithmGBps), bandwidthText(s.BusGBps))
	}
	sections := []section{segments, residualSection(f, format == "text"), predictionSection(f)}
	if format == "html" {
		plots, err := fitPlots(f)
		if err != nil {
			return err
		}
		sections = append([]section{plots}, sections...)
	}
	return writeSections(w, format, head, sections)
}

func bandwidthText(gbps *float64) string {
	if gbps == nil {
		return "-"
	}
	return inScaleOf(*gbps, *gbps)
}

func fitFacts(f *fit.Fit) []string {
	what := cmp.Or(string(f.Op), "an unnamed operation")
	if f.Ranks > 0 {
		what += ", " + units.Count(f.Ranks, "rank")
	}
	model := "latency " + units.FormatMicros(f.AlphaUS)
	if f.BusGBps != nil {
		model += ", bus bandwidth " + bandwidthText(f.BusGBps) + " GB/s"
	}
	errors := fmt.Sprintf("error: median %.1f%%, worst %.1f%%", f.MedianErrorPct, f.MaxErrorPct)
	if f.HoldoutErrorPct != nil {
		errors += fmt.Sprintf("; median %.1f%% on the odd rows when fitted to the even", *f.HoldoutErrorPct)
	}
	placement := map[bool]string{false: "out of place", true: "in place"}[f.InPlace]
	return []string{fmt.Sprintf("%s: %s, %s, %s", f.Source, what, placement, units.Count(len(f.Rows), "size")), model, errors}
}

func residualSection(f *fit.Fit, withPlot bool) section {
	s := tableSection("Residuals", "size", "measured", "fitted", "error")
	if withPlot {
		s.Table.Header = append(s.Table.Header, "time on a log scale: o measured, + fitted, * both")
	}
	low, high := math.Inf(1), 0.0
	for _, row := range f.Rows {
		low, high = min(low, row.MeasuredUS, row.FittedUS), max(high, row.MeasuredUS, row.FittedUS)
	}
	for _, row := range f.Rows {
		cells := []string{units.FormatSize(row.Bytes), units.FormatMicros(row.MeasuredUS), units.FormatMicros(row.FittedUS), fmt.Sprintf("%+.1f%%", row.ErrorPct)}
		if row.Spike {
			cells[3] += " (spike)"
			s.Text = "A spike is slower than larger sizes. It does not shape the fit, but counts in its error."
		}
		if withPlot {
			cells = append(cells, textPlotRow(row, low, max(high, 2*low)))
		}
		s.addRow(cells...)
	}
	return s
}

func predictionSection(f *fit.Fit) section {
	s := tableSection("Predictions, not measurements", "ranks", "size", "ring", "tree", "note")
	if len(f.Predictions) == 0 {
		return section{Heading: "Predictions", Text: "Ask for some with --predict-size 100m,4g or --predict-ranks 16,64."}
	}
	s.Text = "They take the measured run for a ring, and every link for one like those measured: a slower link, such as between nodes, is not foreseen."
	for _, p := range f.Predictions {
		ranks, tree, note := "", "", ""
		if p.Ranks > 0 {
			ranks = strconv.Itoa(p.Ranks)
		}
		if p.TreeUS != nil {
			tree = units.FormatMicros(*p.TreeUS)
		}
		if p.Extrapolated {
			note = "outside the measured sizes"
		}
		s.addRow(ranks, units.FormatSize(p.Bytes), units.FormatMicros(p.RingUS), tree, note)
	}
	s.Table.dropEmptyColumns()
	return s
}
