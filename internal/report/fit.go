package report

import (
	"cmp"
	"fmt"
	"io"
	"strconv"

	"github.com/gorun/gorun/internal/analyze/fit"
	"github.com/gorun/gorun/units"
)

// Fit writes a collective's latency and bandwidth model, as "text" or "html".
func Fit(w io.Writer, format string, f *fit.Fit) error {
	d := document{
		Title:      "Latency and bandwidth",
		Conclusion: fitConclusion(f),
		Facts:      fitFacts(f),
		Warnings:   f.Warnings,
	}
	d.noteIfCPU(f.Device)

	residuals := residualSection(f)
	if format == formatHTML {
		plots, err := fitPlots(f)
		if err != nil {
			return err
		}
		d.Sections = append(d.Sections, plots)
	} else {
		addTextPlot(&residuals.Table, f.Rows)
	}

	d.Sections = append(d.Sections, segmentSection(f), residuals, predictionSection(f))
	return d.write(w, format)
}

func fitConclusion(f *fit.Fit) string {
	conclusion := "The " + cmp.Or(string(f.Op), "operation")
	if f.Ranks > 0 {
		conclusion += " among " + units.Count(f.Ranks, "rank")
	}

	conclusion += onCPUDriver(f.Device) + " has a latency of " + units.FormatMicros(f.AlphaUS)
	if f.BusGBps != nil {
		conclusion += " and a bus bandwidth of " + formatBandwidth(f.BusGBps) + " GB/s"
	}
	return conclusion + "; the model's median error is " + formatPercent(f.MedianErrorPct) + "."
}

func fitFacts(f *fit.Fit) []string {
	operation := cmp.Or(string(f.Op), "an unnamed operation")
	if f.Ranks > 0 {
		operation += ", " + units.Count(f.Ranks, "rank")
	}

	placement := "out of place"
	if f.InPlace {
		placement = "in place"
	}
	source := fmt.Sprintf("%s: %s, %s, %s", f.Source, operation, placement, units.Count(len(f.Rows), "size"))

	model := "latency " + units.FormatMicros(f.AlphaUS)
	if f.BusGBps != nil {
		model += ", bus bandwidth " + formatBandwidth(f.BusGBps) + " GB/s"
	}

	accuracy := fmt.Sprintf("error: median %.1f%%, worst %.1f%%", f.MedianErrorPct, f.MaxErrorPct)
	if f.HoldoutErrorPct != nil {
		accuracy += fmt.Sprintf("; median %.1f%% on the odd rows when fitted to the even", *f.HoldoutErrorPct)
	}
	return []string{source, model, accuracy}
}

// formatBandwidth writes a dash where the time does not grow with the size, so that there is no bandwidth.
func formatBandwidth(gbps *float64) string {
	if gbps == nil {
		return "-"
	}
	return formatRounded(*gbps)
}

func segmentSection(f *fit.Fit) section {
	t := newTable("from", "to", "α", "algbw GB/s", "busbw GB/s")
	for _, segment := range f.Segments {
		t.addRow(
			units.FormatSize(segment.FromBytes),
			units.FormatSize(segment.ToBytes),
			units.FormatMicros(segment.AlphaUS),
			formatBandwidth(segment.AlgorithmGBps),
			formatBandwidth(segment.BusGBps),
		)
	}
	return section{Heading: "Segments: time = α + size / algbw", Table: t}
}

func residualSection(f *fit.Fit) section {
	s := section{Heading: "Residuals", Table: newTable("size", "measured", "fitted", "error")}
	for _, row := range f.Rows {
		residual := fmt.Sprintf("%+.1f%%", row.ErrorPct)
		if row.Spike {
			residual += " (spike)"
			s.Text = "A spike is slower than larger sizes. It does not shape the fit, but counts in its error."
		}

		s.Table.addRow(
			units.FormatSize(row.Bytes),
			units.FormatMicros(row.MeasuredUS),
			units.FormatMicros(row.FittedUS),
			residual,
		)
	}
	return s
}

func predictionSection(f *fit.Fit) section {
	if len(f.Predictions) == 0 {
		return section{
			Heading: "Predictions",
			Text:    "Ask for some with --predict-size 100m,4g or --predict-ranks 16,64.",
		}
	}

	t := newTable("ranks", "size", "ring", "tree", "note")
	for _, prediction := range f.Predictions {
		var ranks, tree, note string
		if prediction.Ranks > 0 {
			ranks = strconv.Itoa(prediction.Ranks)
		}
		if prediction.TreeUS != nil {
			tree = units.FormatMicros(*prediction.TreeUS)
		}
		if prediction.Extrapolated {
			note = "outside the measured sizes"
		}
		t.addRow(ranks, units.FormatSize(prediction.Bytes), units.FormatMicros(prediction.RingUS), tree, note)
	}
	t.dropEmptyColumns()

	return section{
		Heading: "Predictions, not measurements",
		Text: "They assume that the measured run was a ring, and that every link is like those measured. " +
			"A slower link, such as between nodes, is not accounted for.",
		Table: t,
	}
}
