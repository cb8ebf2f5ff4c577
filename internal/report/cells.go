package report

import (
	"maps"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/units"
)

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
