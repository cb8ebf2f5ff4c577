package report

import (
	"fmt"
	"io"

	"github.com/gorun/gorun/internal/measure/results"
)

// IsolationChanges writes how the pairings of one isolation test differ from those of an older one. It has only text.
func IsolationChanges(w io.Writer, _ string, changes *results.IsolationChanges) error {
	t := newTable("interposer", "victim", "neighbour", "measure", "old", "new", "slowdown", "95% interval")

	for _, change := range changes.Pairings {
		slowdown, interval := "", ""
		if change.Slowdown != nil {
			slowdown = formatOverhead(*change.Slowdown)
		}
		if change.CI != nil {
			interval = formatOverheadInterval(*change.CI)
		}

		t.addRow(change.Interposer, change.Victim, change.Neighbour, change.Measure,
			fractionText(change.Old), fractionText(change.New), slowdown, interval)
	}
	t.dropEmptyColumns()

	d := document{
		Facts: []string{
			"old: " + changes.Old.String(),
			"new: " + changes.New.String(),
			"each figure is the fraction of the expected share achieved; ! marks a failure",
		},
		Table:    t,
		Warnings: changes.Warnings,
	}
	for _, broken := range changes.Broken {
		d.Facts = append(d.Facts, "NEWLY BROKEN: "+broken)
	}
	d.noteIfCPU(changes.Old.Kind, changes.New.Kind)
	return d.writeText(w)
}

func fractionText(achieved results.Kept) string {
	if achieved.Fraction <= 0 {
		return markFailure("starved", achieved.Failed)
	}
	return markFailure(fmt.Sprintf("%.2f", achieved.Fraction), achieved.Failed)
}
