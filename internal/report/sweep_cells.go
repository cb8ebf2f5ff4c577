package report

import (
	"maps"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/units"
)

// cellNamer names the cells of a sweep by the settings in which they differ. The rest are stated once.
type cellNamer struct {
	shared map[string]string
}

func newCellNamer(cells []results.Cell) cellNamer {
	shared := map[string]string{}
	varies := map[string]bool{}
	for _, cell := range cells {
		for name, value := range settingsOf(cell) {
			earlier, seen := shared[name]
			if seen && earlier != value {
				varies[name] = true
			}
			shared[name] = value
		}
	}

	maps.DeleteFunc(shared, func(name, _ string) bool { return varies[name] })
	return cellNamer{shared: shared}
}

// summaryNamer names the cells that a summary mentions.
func summaryNamer(s *results.Summary) cellNamer {
	var cells []results.Cell
	for _, row := range s.Rows {
		cells = append(cells, row.Cell)
	}
	for _, failure := range s.Failures {
		cells = append(cells, failure.Cell)
	}
	return newCellNamer(cells)
}

// settingsOf returns a cell's environment variables and parameters together.
func settingsOf(cell results.Cell) map[string]string {
	settings := map[string]string{}
	maps.Copy(settings, cell.Env)
	for name, value := range cell.Params {
		settings[name] = formatValue(value)
	}
	return settings
}

// varying returns those of a cell's settings that differ between cells.
func (n cellNamer) varying(cell results.Cell) map[string]string {
	settings := settingsOf(cell)
	for name := range n.shared {
		delete(settings, name)
	}
	return settings
}

// sharedFacts states the settings that all cells have, if there are any.
func (n cellNamer) sharedFacts() []string {
	if len(n.shared) == 0 {
		return nil
	}
	return []string{"settings: " + formatPairs(n.shared)}
}

// name names a cell, and a case unless that is empty, for a sentence or a chart.
func (n cellNamer) name(cell results.Cell, caseName string) string {
	return joinNonEmpty(", ",
		fullCaseName(cell.Workload, caseName),
		units.Count(cell.Ranks, "rank"),
		formatPairs(n.varying(cell)),
		cellLimits(cell),
	)
}

func cellLimits(cell results.Cell) string {
	return formatLimits(cell.MemoryBytes, cell.ComputePercent, cell.Sharing)
}

// fullCaseName returns WORKLOAD/CASE, or just WORKLOAD where the case's name adds nothing.
func fullCaseName(workload, caseName string) string {
	if caseName == "" || caseName == workload || caseName == "program" {
		return workload
	}
	return workload + "/" + caseName
}

func variantLabel(s *results.Summary, variant int) string {
	return interposerLabel(s.Variants[variant].Label, s.Variants[variant].Model)
}
