package report

import (
	"fmt"
	"io"
	"slices"

	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/units"
)

// SweepFormats are those that [Sweep] writes. JSON is the summary itself.
var SweepFormats = []string{"text", "markdown", "csv", "benchstat", "html"}

// Sweep writes a sweep's summary in one of SweepFormats.
func Sweep(w io.Writer, format string, sweep *archive.Sweep, s *results.Summary) error {
	switch format {
	case "csv":
		return writeCSV(w, s)
	case "benchstat":
		return writeBenchstat(w, s, sweep.Manifest.Higher)
	case "html":
		return writeHTML(w, sweepDocument(s), sweep, s)
	case "markdown":
		return sweepDocument(s).writeMarkdown(w)
	}
	return sweepDocument(s).writeText(w)
}

func percent(ratio float64) string { return fmt.Sprintf("%+.1f%%", 100*(ratio-1)) }

func interval(ci [2]float64) string { return percent(ci[0]) + " to " + percent(ci[1]) }

func verdictOf(c results.Comparison) string {
	switch {
	case c.Verdict == results.NoDifference || c.Verdict == results.Unsettled:
		return fmt.Sprintf("%s (could see %.1f%%)", c.Verdict, 100*c.Visible)
	case c.Verdict == results.Void:
		return "INVALID: " + c.InvalidReason
	case c.Share != nil:
		return fmt.Sprintf("share %.1f%% (%.1f to %.1f) of %d%% promised", *c.Share, c.ShareCI[0], c.ShareCI[1], c.ComputePercent)
	case c.Verdict == results.Throttled:
		return fmt.Sprintf("%.2f× the baseline's time; put none first to see shares", c.Ratio)
	}
	return c.Verdict
}

func sweepDocument(s *results.Summary) document {
	namer := newCellNamer(cellsOf(s))
	d := document{
		Title:    "What each interposer costs",
		Facts:    append([]string{"device: " + s.Device.String(), fmt.Sprintf("%d rounds of fresh processes; baseline: %s", s.Rounds, variantLabel(s, 0))}, namer.facts()...),
		Header:   []string{"workload", "nproc", "settings", "limits", "interposer", s.Unit, "overhead", "95% interval", "ns/launch", "verdict"},
		Warnings: s.Warnings,
	}
	if s.Nodes > 1 {
		d.Facts = append(d.Facts, fmt.Sprintf("%d nodes; nproc is node 0's", s.Nodes))
	}
	for _, row := range s.Rows {
		limits := limitsText(row.MemoryBytes, row.ComputePercent)
		if limits != "" && s.Variants[row.Variant].IsNone() {
			limits = "unlimited"
		}
		var value, overhead, ci, added, verdict string
		if row.Value > 0 {
			value = inScaleOf(row.Value, row.Value)
		}
		switch c := row.Comparison; {
		case row.Skipped != "" && row.Variant > 0:
			continue
		case row.Skipped != "":
			verdict = "skipped: " + row.Skipped
		case row.Value == 0:
			verdict = "no result"
		case row.Variant == 0:
			verdict = "baseline"
		case c == nil:
			verdict = "fewer than two rounds to compare"
		default:
			if verdict = verdictOf(*c); c.Verdict != results.Throttled {
				overhead, ci = percent(c.Ratio), interval(c.CI)
			}
			if c.AddedNS != nil {
				added = fmt.Sprintf("%+.0f ±%.0f", *c.AddedNS, c.AddedNSCI[1]-*c.AddedNS)
			}
		}
		d.Rows = append(d.Rows, []string{
			subject(row.Cell, row.Case), fmt.Sprint(row.Ranks), namer.own(row.Cell), limits, variantLabel(s, row.Variant), value, overhead, ci, added, verdict,
		})
	}
	d.dropEmptyColumns()
	d.Notes = sweepNotes(s, namer)
	return d
}

func sweepNotes(s *results.Summary, namer cellNamer) (notes []string) {
	if slices.ContainsFunc(s.Comparisons, func(c results.Comparison) bool { return c.Verdict == results.Unsettled }) {
		notes = append(notes, fmt.Sprintf("Not settled: among %d comparisons, an interval may miss zero by chance. More --rounds would settle it.", len(s.Comparisons)))
	}
	for _, i := range s.Interactions {
		finding := "is not shown to exceed"
		if i.Exceeds {
			finding = "EXCEEDS"
		}
		notes = append(notes, fmt.Sprintf("Under %s (%s) the combined overhead, %+.3g ms, %s the sum of its parts, %+.3g ms (excess %+.3g to %+.3g ms).",
			i.Interposer, namer.name(i.Cell, ""), i.CombinedMS, finding, i.PartsMS, i.ExcessCI[0], i.ExcessCI[1]))
	}
	for _, f := range s.Failures {
		notes = append(notes, fmt.Sprintf("FAILED: %s in %s of %s: %s (see %s)", f.Interposer, units.Count(f.Trials, "trial"), namer.name(f.Cell, ""), f.Error, f.Log))
	}
	if s.Device.Kind == "cpu" {
		notes = append(notes, CPUNotice)
	}
	return notes
}
