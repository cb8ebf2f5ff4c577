package report

import (
	"fmt"
	"io"

	"github.com/gorun/gorun/internal/measure/results"
)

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
