package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
)

// A section shows at most so many plots, and the overhead plot so many rows. The table has them all.
const (
	maxFigures      = 24
	maxOverheadRows = 120
)

// sweepPlots makes the sections of a sweep's page.
type sweepPlots struct {
	trials  []results.Trial
	summary *results.Summary
	namer   cellNamer
	err     error
}

func (p *sweepPlots) add(s *section, caption string, c *chart, width, height vg.Length) {
	if len(s.Figures) == maxFigures {
		return
	}
	svg, err := c.svg(width, height)
	p.err = cmp.Or(p.err, err)
	if s.Figures = append(s.Figures, figure{caption, svg}); len(s.Figures) == maxFigures {
		s.Text += fmt.Sprintf(" No more than the first %d are drawn.", maxFigures)
	}
}

// orElse gives a section without plots its reason.
func (s section) orElse(reason string) section {
	if len(s.Figures) == 0 {
		s.Text = reason
	}
	return s
}

// groups parts the rows into runs of one cell and case.
func (p *sweepPlots) groups() [][]results.Row {
	return slices.Collect(slices.Chunk(p.summary.Rows, len(p.summary.Variants)))
}

func (p *sweepPlots) overheads() section {
	s := section{Heading: "Overhead", Text: "Time added to the baseline's, with 95% intervals. Rows with a compute limit are left out: throttling is not overhead."}
	rows := slices.DeleteFunc(slices.Clone(p.summary.Rows), func(row results.Row) bool {
		return row.Comparison == nil || row.Comparison.Verdict == results.Throttled || row.Comparison.Verdict == results.Void
	})
	for part := range slices.Chunk(rows, maxOverheadRows) {
		c := newChart("overhead, %", "")
		var ticks plot.ConstantTicks
		byVariant := map[int]marks{}
		y := 0.0
		for i, row := range part {
			if y--; i == 0 || row.CellIndex != part[i-1].CellIndex || row.Case != part[i-1].Case {
				y--
				ticks = append(ticks, plot.Tick{Value: y, Label: shorten(p.namer.name(row.Cell, row.Case))})
			}
			ratio, ci := row.Comparison.Ratio, row.Comparison.CI
			byVariant[row.Variant] = append(byVariant[row.Variant], mark{100 * (ratio - 1), y, 100 * (ratio - ci[0]), 100 * (ci[1] - ratio)})
		}
		c.line(0, 2, marks{{y: -1}, {y: y - 1}})
		for _, variant := range slices.Sorted(maps.Keys(byVariant)) {
			c.rangesAcross(variant, byVariant[variant])
			c.points(variant, variantLabel(p.summary, variant), byVariant[variant])
		}
		c.Y.Tick.Marker = ticks
		p.add(&s, "Against "+variantLabel(p.summary, 0)+", on "+p.summary.Device.String(), c, 1.4*chartWidth, vg.Length(60-11*y))
	}
	return s.orElse("There is no comparison of overhead.")
}

// casesOf returns a row's case in each of its trials.
func (p *sweepPlots) casesOf(row results.Row) (cases []results.Case) {
	for _, t := range p.trials {
		for _, c := range t.Result.Cases {
			if t.Cell == row.CellIndex && t.Variant == row.Variant && t.Error == "" && c.Name == row.Case && c.Skipped == "" {
				cases = append(cases, c)
			}
		}
	}
	return cases
}

func (p *sweepPlots) stepTimes() section {
	s := section{Heading: "Each rank's step times", Text: "A rank's median step, with a bar from its fastest step to its 99th percentile; each is the median over the rounds."}
	for _, group := range p.groups() {
		if len(s.Figures) == maxFigures {
			break
		}
		c, drawn := newChart("rank", "ms a step"), false
		for _, row := range group {
			var m marks
			for rank, cases := 0, p.casesOf(row); rank < row.Ranks; rank++ {
				var medians, fastest, slowest []float64
				for _, measured := range cases {
					if rank < len(measured.Ranks) {
						times := measured.Ranks[rank].MSPerStep
						medians, fastest, slowest = append(medians, times.Median), append(fastest, times.Min), append(slowest, times.P99)
					}
				}
				if len(medians) > 0 {
					median, beside := stats.Median(medians), 0.6*((float64(row.Variant)+0.5)/float64(len(group))-0.5)
					m = append(m, mark{float64(rank) + beside, median, median - stats.Median(fastest), stats.Median(slowest) - median})
				}
			}
			c.rangesUp(row.Variant, m)
			c.points(row.Variant, variantLabel(p.summary, row.Variant), m)
			drawn = drawn || len(m) > 0
		}
		if drawn {
			var ticks plot.ConstantTicks
			for rank := 0; rank < group[0].Ranks; rank += 1 + (group[0].Ranks-1)/16 {
				ticks = append(ticks, plot.Tick{Value: float64(rank), Label: fmt.Sprint(rank)})
			}
			c.X.Tick.Marker, c.X.Min, c.X.Max, c.Y.Min = ticks, -0.5, float64(group[0].Ranks)-0.5, 0
			p.add(&s, p.namer.name(group[0].Cell, group[0].Case), c, 0.8*chartWidth, chartHeight)
		}
	}
	return s.orElse("Only workloads report their steps.")
}

// axesOf returns a cell's place on every axis.
func (p *sweepPlots) axesOf(cell results.Cell) map[string]string {
	axes := settingsOf(cell)
	maps.DeleteFunc(axes, func(name, _ string) bool { _, isShared := p.namer.shared[name]; return isShared })
	if axes["nproc"] = fmt.Sprint(cell.Ranks); slices.ContainsFunc(p.summary.Rows, func(row results.Row) bool { return row.MemoryBytes+int64(row.ComputePercent) != 0 }) {
		axes["limits"] = cmp.Or(limitsText(cell.MemoryBytes, cell.ComputePercent), "none")
	}
	return axes
}

func (p *sweepPlots) scaling() section {
	s := section{Heading: "Scaling", Text: "Each axis that has several values, with the other axes held still."}
	type slice struct{ axis, caption string }
	var order []slice
	members := map[slice][][]results.Row{}
	for _, group := range p.groups() {
		axes := p.axesOf(group[0].Cell)
		for _, axis := range slices.Sorted(maps.Keys(axes)) {
			others := maps.Clone(axes)
			delete(others, axis)
			key := slice{axis, subject(group[0].Cell, group[0].Case) + " " + pairs(others)}
			if group[0].Skipped != "" {
				continue
			} else if members[key] = append(members[key], group); len(members[key]) == 2 {
				order = append(order, key)
			}
		}
	}
	for _, key := range order[:min(len(order), maxFigures)] {
		c := newChart(key.axis, p.summary.Unit)
		var ticks plot.ConstantTicks
		lines := make([]marks, len(p.summary.Variants))
		for x, group := range members[key] {
			ticks = append(ticks, plot.Tick{Value: float64(x), Label: shorten(p.axesOf(group[0].Cell)[key.axis])})
			for _, row := range group {
				if row.Value > 0 {
					lines[row.Variant] = append(lines[row.Variant], mark{x: float64(x), y: row.Value})
				}
			}
		}
		for variant, m := range lines {
			c.line(variant, 0, m)
			c.points(variant, variantLabel(p.summary, variant), m)
		}
		c.X.Tick.Marker, c.X.Min, c.X.Max, c.Y.Min = ticks, -0.25, float64(len(ticks))-0.75, 0
		p.add(&s, key.caption, c, 0.8*chartWidth, chartHeight)
	}
	return s.orElse("No axis has more than one value.")
}

func (p *sweepPlots) pcie() section {
	s := section{Heading: "PCIe over time", Text: "Traffic to the GPU (solid) and from it (dashed) during each variant's turns in its first round, as NVML samples it."}
	for _, group := range p.groups() {
		if len(s.Figures) == maxFigures || p.summary.Device.Kind == "cpu" {
			break
		}
		c, drawn := newChart("seconds", "MB/s"), false
		for _, row := range group {
			cases := p.casesOf(row)
			if len(cases) == 0 || cases[0].Telemetry == nil {
				continue
			}
			var to, from marks
			for _, point := range cases[0].Telemetry.PCIeSeries {
				to, from = append(to, mark{x: point.Seconds, y: point.RX / 1e6}), append(from, mark{x: point.Seconds, y: point.TX / 1e6})
			}
			c.line(row.Variant, 0, to)
			c.line(row.Variant, 2, from)
			c.points(row.Variant, variantLabel(p.summary, row.Variant), to)
			drawn = drawn || len(to) > 0
		}
		if c.Y.Min = 0; drawn {
			p.add(&s, p.namer.name(group[0].Cell, group[0].Case), c, 0.8*chartWidth, chartHeight)
		}
	}
	return s.orElse("There are no PCIe readings: only a workload on a GPU has them.")
}
