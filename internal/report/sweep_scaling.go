package report

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/gorun/gorun/internal/measure/results"
)

const (
	// tickLabelBudget is how many characters fit along a chart's x axis, with gaps between the labels.
	tickLabelBudget = 54
	minTickLabel    = 5

	// scalingPadding is the space beyond the first and last value, as a fraction of that between two values.
	scalingPadding = 0.4
)

// scalingSeries is the row groups that differ on only one axis of the sweep.
type scalingSeries struct {
	axis    string
	caption string   // the case, and its values on the other axes
	values  []string // on the axis, one for each group
	groups  []rowGroup
}

func (p *sweepPlotter) scalingSection() section {
	s := section{Heading: "Scaling", Text: "Each axis that has several values, with the other axes fixed."}
	for _, series := range p.scalingSeries() {
		if !p.addFigure(&s, series.caption, p.scalingChart(series)) {
			break
		}
	}
	return s
}

// scalingSeries returns every series that has at least two values.
func (p *sweepPlotter) scalingSeries() []*scalingSeries {
	type key struct{ axis, caption string }
	byKey := map[key]*scalingSeries{}
	var all []*scalingSeries

	hasLimits := slices.ContainsFunc(p.summary.Rows, func(row results.Row) bool { return cellLimits(row.Cell) != "" })
	for _, group := range p.groups() {
		row := group[0]
		if row.Skipped != "" {
			continue
		}

		position := p.namer.varying(row.Cell)
		position["nproc"] = strconv.Itoa(row.Ranks)
		if hasLimits {
			position["limits"] = cmp.Or(cellLimits(row.Cell), "none")
		}

		for _, axis := range sortedKeys(position) {
			others := maps.Clone(position)
			delete(others, axis)
			caption := joinNonEmpty(" ", fullCaseName(row.Workload, row.Case), formatPairs(others))

			series := byKey[key{axis, caption}]
			if series == nil {
				series = &scalingSeries{axis: axis, caption: caption}
				byKey[key{axis, caption}] = series
				all = append(all, series)
			}
			series.values = append(series.values, position[axis])
			series.groups = append(series.groups, group)
		}
	}
	return slices.DeleteFunc(all, func(series *scalingSeries) bool { return len(series.groups) < 2 })
}

// scalingChart spaces the axis's values evenly, since they need not be numbers.
func (p *sweepPlotter) scalingChart(series *scalingSeries) *chart {
	byVariant := make([]points, len(p.summary.Variants))
	for x, group := range series.groups {
		for _, row := range group {
			if row.Value > 0 {
				byVariant[row.Variant] = append(byVariant[row.Variant], point{x: float64(x), y: row.Value})
			}
		}
	}

	c := newChart(series.axis, p.summary.Unit)
	for variant, data := range byVariant {
		c.addLine(styleOf(variant), data)
		c.addMarkers(styleOf(variant), variantLabel(p.summary, variant), data)
	}

	c.x.ticks = categoryTicks(series.values)
	c.x.min = -scalingPadding
	c.x.max = float64(len(series.values)-1) + scalingPadding
	c.y.include(0)
	return c
}

// categoryTicks puts a tick at each value's index. It shortens and skips labels so that they do not overlap.
func categoryTicks(values []string) []tick {
	labelLength := max(minTickLabel, tickLabelBudget/len(values))
	labelEvery := 1 + (len(values)*labelLength-1)/tickLabelBudget

	ticks := make([]tick, len(values))
	for i, value := range values {
		ticks[i].value = float64(i)
		if i%labelEvery == 0 {
			ticks[i].label = elide(value, labelLength)
		}
	}
	return ticks
}
