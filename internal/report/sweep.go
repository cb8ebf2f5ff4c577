package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/units"
)

// baseline is the index of the variant that the others are compared with.
const baseline = 0

// SweepFormats are the formats that [Sweep] writes. JSON is the summary itself, which the caller encodes.
var SweepFormats = []string{"text", "markdown", "csv", "benchstat", formatHTML}

// Sweep writes a sweep's summary in one of SweepFormats.
func Sweep(w io.Writer, format string, sweep *archive.Sweep, s *results.Summary) error {
	switch format {
	case "csv":
		return writeCSV(w, s)
	case "benchstat":
		return writeBenchstat(w, s, sweep.Manifest.Higher)
	case "markdown":
		return sweepDocument(s).writeMarkdown(w)
	case formatHTML:
		return writeSweepHTML(w, sweep, s)
	}
	return sweepDocument(s).writeText(w)
}

func writeSweepHTML(w io.Writer, sweep *archive.Sweep, s *results.Summary) error {
	plots, err := sweepPlots(sweep.Trials, s)
	if err != nil {
		return err
	}

	d := sweepDocument(s)
	d.Sections = append(plots, provenanceSection(sweep.Manifest))
	return d.writeHTML(w)
}

func sweepDocument(s *results.Summary) document {
	namer := summaryNamer(s)
	d := document{
		Title:      "What each interposer costs",
		Conclusion: sweepConclusion(s),
		Facts:      sweepFacts(s, namer),
		Table:      sweepTable(s, namer),
		Notes:      sweepNotes(s, namer),
		Warnings:   s.Warnings,
	}
	d.noteIfCPU(s.Device.Kind)
	return d
}

func sweepFacts(s *results.Summary, namer cellNamer) []string {
	facts := []string{
		"device: " + s.Device.String(),
		fmt.Sprintf("%d rounds of fresh processes; baseline: %s", s.Rounds, variantLabel(s, baseline)),
	}
	facts = append(facts, namer.sharedFacts()...)
	if s.Nodes > 1 {
		facts = append(facts, fmt.Sprintf("%d nodes; nproc is node 0's", s.Nodes))
	}
	return facts
}

func sweepTable(s *results.Summary, namer cellNamer) table {
	t := newTable("workload", "nproc", "settings", "limits", "interposer", s.Unit,
		"overhead", "95% interval", "ns/launch", "verdict")

	for _, row := range s.Rows {
		if row.Skipped != "" && row.Variant != baseline {
			continue // the baseline's row gives the reason
		}

		limits := cellLimits(row.Cell)
		if limits != "" && s.Variants[row.Variant].IsNone() {
			limits = "unlimited"
		}

		var value string
		if row.Value > 0 {
			value = formatRounded(row.Value)
		}

		overhead, interval, perLaunch := overheadCells(row.Comparison)
		t.addRow(
			fullCaseName(row.Workload, row.Case),
			strconv.Itoa(row.Ranks),
			formatPairs(namer.varying(row.Cell)),
			limits,
			variantLabel(s, row.Variant),
			value,
			overhead,
			interval,
			perLaunch,
			rowVerdict(row),
		)
	}

	t.dropEmptyColumns()
	return t
}

// overheadCells returns empty cells for a row without a comparison, and for a throttled one.
func overheadCells(c *results.Comparison) (overhead, interval, perLaunch string) {
	if c == nil || c.Verdict == results.Throttled {
		return "", "", ""
	}

	if c.AddedNS != nil {
		perLaunch = fmt.Sprintf("%+.0f ±%.0f", *c.AddedNS, c.AddedNSCI[1]-*c.AddedNS)
	}
	return formatOverhead(c.Ratio), formatOverheadInterval(c.CI), perLaunch
}

func rowVerdict(row results.Row) string {
	switch {
	case row.Skipped != "":
		return "skipped: " + row.Skipped
	case row.Value == 0:
		return "no result"
	case row.Variant == baseline:
		return "baseline"
	case row.Comparison == nil:
		return "fewer than two rounds to compare"
	}
	return comparisonVerdict(*row.Comparison)
}

// sensitivityText gives the smallest overhead that a comparison could have found, if that figure means anything.
func sensitivityText(smallestVisible float64) string {
	const largestShown = 10 // 1,000%

	if smallestVisible > largestShown {
		return "too noisy to tell; add rounds"
	}
	return fmt.Sprintf("could see %.1f%%", 100*smallestVisible)
}

func comparisonVerdict(c results.Comparison) string {
	switch {
	case c.Verdict == results.NoDifference || c.Verdict == results.Unsettled:
		return fmt.Sprintf("%s (%s)", c.Verdict, sensitivityText(c.Visible))
	case c.Verdict == results.Void:
		return "INVALID: " + c.InvalidReason
	case c.Share != nil:
		return fmt.Sprintf("share %.1f%% (%.1f to %.1f) of %d%% expected",
			*c.Share, c.ShareCI[0], c.ShareCI[1], c.ComputePercent)
	case c.Verdict == results.Throttled:
		return fmt.Sprintf("%.2f× the baseline's time; put none first to see shares", c.Ratio)
	}
	return c.Verdict
}

func sweepNotes(s *results.Summary, namer cellNamer) []string {
	var notes []string
	isUnsettled := func(c results.Comparison) bool { return c.Verdict == results.Unsettled }
	if slices.ContainsFunc(s.Comparisons, isUnsettled) {
		notes = append(notes, fmt.Sprintf(
			"Not settled: among %d comparisons, an interval may miss zero by chance. More --rounds would settle it.",
			len(s.Comparisons)))
	}

	for _, interaction := range s.Interactions {
		notes = append(notes, interactionNote(interaction, namer))
	}

	for _, f := range s.Failures {
		notes = append(notes, fmt.Sprintf("FAILED: %s in %s of %s: %s (see %s)",
			f.Interposer, units.Count(f.Trials, "trial"), namer.name(f.Cell, ""), f.Error, f.Log))
	}
	return notes
}

func interactionNote(i results.Interaction, namer cellNamer) string {
	finding := "is not shown to exceed"
	if i.Exceeds {
		finding = "EXCEEDS"
	}
	return fmt.Sprintf(
		"Under %s (%s) the combined overhead, %+.3g ms, %s the sum of its parts, %+.3g ms (excess %+.3g to %+.3g ms).",
		i.Interposer, namer.name(i.Cell, ""), i.CombinedMS, finding, i.PartsMS, i.ExcessCI[0], i.ExcessCI[1])
}

// provenanceSection lists what a reader needs to repeat the sweep.
func provenanceSection(m results.Manifest) section {
	started := m.Started.Format("2006-01-02 15:04 MST")
	list := []string{fmt.Sprintf("gorun %s on %s, %s, seed %d", m.Gorun, m.Host, started, m.Seed)}

	for _, name := range sortedKeys(m.Options) {
		list = append(list, name+": "+strings.Join(m.Options[name], ", "))
	}
	for _, variant := range m.Variants {
		for _, library := range variant.Libraries {
			list = append(list, fmt.Sprintf("%s: %s (SHA-256 %s)", variant.Label, library.Path, library.SHA256))
		}
	}
	return section{Heading: "Provenance", List: list}
}
