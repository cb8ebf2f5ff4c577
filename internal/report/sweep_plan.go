package report

import (
	"io"
	"strconv"
	"strings"

	"github.com/gorun/gorun/internal/measure/results"
)

// Plan writes what a sweep would run, for --dry-run.
func Plan(w io.Writer, m results.Manifest, notes ...string) error {
	var labels []string
	for _, variant := range m.Variants {
		labels = append(labels, interposerLabel(variant.Label, variant.Model))
	}

	namer := newCellNamer(m.Cells)
	cells := newTable("workload", "nproc", "settings", "limits")
	for _, cell := range m.Cells {
		cells.addRow(cell.Workload, strconv.Itoa(cell.Ranks), formatPairs(namer.varying(cell)), cellLimits(cell))
	}
	cells.dropEmptyColumns()

	facts := []string{
		"device: " + m.Device.String(),
		"interposers: " + strings.Join(labels, ", ") + " (the first is the baseline)",
	}
	d := document{
		Facts:    append(facts, namer.sharedFacts()...),
		Table:    cells,
		Notes:    notes,
		Warnings: m.Warnings,
	}
	return d.writeText(w)
}
