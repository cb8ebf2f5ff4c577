package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/archive"
	"github.com/gorun/gorun/internal/results"
	"github.com/gorun/gorun/internal/units"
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

// cellNamer words what tells a cell from the others; what they all share is said once.
type cellNamer struct {
	shared map[string]string
}

func settingsOf(cell results.Cell) map[string]string {
	settings := maps.Collect(maps.All(cell.Env))
	for name, value := range cell.Params {
		settings[name] = valueText(value)
	}
	return settings
}

func newCellNamer(cells []results.Cell) cellNamer {
	shared, varies := map[string]string{}, map[string]bool{}
	for _, cell := range cells {
		for name, value := range settingsOf(cell) {
			if earlier, seen := shared[name]; seen && earlier != value {
				varies[name] = true
			}
			shared[name] = value
		}
	}
	maps.DeleteFunc(shared, func(name, _ string) bool { return varies[name] })
	return cellNamer{shared}
}

func (n cellNamer) own(cell results.Cell) string {
	settings := settingsOf(cell)
	maps.DeleteFunc(settings, func(name, _ string) bool { _, isShared := n.shared[name]; return isShared })
	return pairs(settings)
}

func (n cellNamer) facts() []string {
	if len(n.shared) == 0 {
		return nil
	}
	return []string{"settings: " + pairs(n.shared)}
}

// name is for a sentence or a plot.
func (n cellNamer) name(cell results.Cell, caseName string) string {
	parts := []string{subject(cell, caseName), units.Count(cell.Ranks, "rank"), n.own(cell), limitsText(cell.MemoryBytes, cell.ComputePercent)}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

func subject(cell results.Cell, caseName string) string {
	if caseName == "" || caseName == cell.Workload || caseName == "program" {
		return cell.Workload
	}
	return cell.Workload + "/" + caseName
}

func cellsOf(s *results.Summary) (cells []results.Cell) {
	for _, row := range s.Rows {
		cells = append(cells, row.Cell)
	}
	for _, failure := range s.Failures {
		cells = append(cells, failure.Cell)
	}
	return cells
}

func labelOf(label string, isModel bool) string {
	if isModel && !strings.Contains(label, "model") {
		return label + " (model)"
	}
	return label
}

func variantLabel(s *results.Summary, index int) string {
	return labelOf(s.Variants[index].Label, s.Variants[index].Model)
}

func percent(ratio float64) string { return fmt.Sprintf("%+.1f%%", 100*(ratio-1)) }

func interval(ci [2]float64) string { return percent(ci[0]) + " to " + percent(ci[1]) }

func verdictOf(c results.Comparison) string {
	switch {
	case c.Verdict == results.NoDifference || c.Verdict == results.Unsettled:
		return fmt.Sprintf("%s (could see %.1f%%)", c.Verdict, 100*c.Visible)
	case c.Verdict == results.Void:
		return "VOID: intercepts nothing"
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

// Changes writes how one sweep differs from an older one.
func Changes(w io.Writer, changes *results.Changes) error {
	var cells []results.Cell
	for _, c := range changes.Comparisons {
		cells = append(cells, c.Cell)
	}
	namer := newCellNamer(cells)
	d := document{
		Facts:    append([]string{"old: " + changes.Old.String(), "new: " + changes.New.String()}, namer.facts()...),
		Header:   []string{"workload", "nproc", "settings", "limits", "interposer", "old overhead", "new overhead", "change", "95% interval", "verdict"},
		Warnings: changes.Warnings,
	}
	for _, c := range changes.Comparisons {
		verdict := verdictOf(c.Comparison)
		if c.Verdict == results.Throttled {
			verdict = "throttled, so not overhead"
		}
		d.Rows = append(d.Rows, []string{
			subject(c.Cell, c.Case), fmt.Sprint(c.Ranks), namer.own(c.Cell), limitsText(c.MemoryBytes, c.ComputePercent), labelOf(c.Interposer, c.Model),
			percent(c.OldRatio), percent(c.NewRatio), percent(c.Ratio), interval(c.CI), verdict,
		})
	}
	if d.dropEmptyColumns(); changes.Old.Kind == "cpu" || changes.New.Kind == "cpu" {
		d.Notes = []string{CPUNotice}
	}
	return d.writeText(w)
}

// Plan writes what a sweep will run.
func Plan(w io.Writer, m results.Manifest, notes ...string) error {
	namer := newCellNamer(m.Cells)
	var labels []string
	for _, variant := range m.Variants {
		labels = append(labels, labelOf(variant.Label, variant.Model))
	}
	d := document{
		Facts:  append([]string{"device: " + m.Device.String(), "interposers: " + strings.Join(labels, ", ") + " (the first is the baseline)"}, namer.facts()...),
		Header: []string{"workload", "nproc", "settings", "limits"}, Notes: notes, Warnings: m.Warnings,
	}
	for _, cell := range m.Cells {
		d.Rows = append(d.Rows, []string{cell.Workload, fmt.Sprint(cell.Ranks), namer.own(cell), limitsText(cell.MemoryBytes, cell.ComputePercent)})
	}
	d.dropEmptyColumns()
	return d.writeText(w)
}
