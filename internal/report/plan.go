package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/gorun/gorun/internal/measure/results"
)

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
