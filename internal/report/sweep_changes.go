package report

import (
	"io"
	"strconv"

	"github.com/gorun/gorun/internal/measure/results"
)

// Changes writes how the overheads of one sweep differ from those of an older one.
func Changes(w io.Writer, changes *results.Changes) error {
	var cells []results.Cell
	for _, change := range changes.Comparisons {
		cells = append(cells, change.Cell)
	}
	namer := newCellNamer(cells)

	facts := []string{"old: " + changes.Old.String(), "new: " + changes.New.String()}
	d := document{
		Facts:    append(facts, namer.sharedFacts()...),
		Table:    changesTable(changes.Comparisons, namer),
		Warnings: changes.Warnings,
	}
	d.noteIfCPU(changes.Old.Kind, changes.New.Kind)
	return d.writeText(w)
}

func changesTable(changes []results.Change, namer cellNamer) table {
	t := newTable("workload", "nproc", "settings", "limits", "interposer",
		"old overhead", "new overhead", "change", "95% interval", "verdict")

	for _, change := range changes {
		verdict := comparisonVerdict(change.Comparison)
		if change.Verdict == results.Throttled {
			verdict = "throttled, so not overhead"
		}

		t.addRow(
			fullCaseName(change.Workload, change.Case),
			strconv.Itoa(change.Ranks),
			formatPairs(namer.varying(change.Cell)),
			cellLimits(change.Cell),
			interposerLabel(change.Interposer, change.Model),
			formatOverhead(change.OldRatio),
			formatOverhead(change.NewRatio),
			formatOverhead(change.Ratio),
			formatOverheadInterval(change.CI),
			verdict,
		)
	}

	t.dropEmptyColumns()
	return t
}
