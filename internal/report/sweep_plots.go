package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
)

const (
	// maxFigures is the most charts in a section. The table always has every row.
	maxFigures = 24

	// The overhead chart grows with its rows, and is split when they are too many. Heights are in points.
	maxOverheadRows    = 120
	overheadRowHeight  = 13
	overheadAxisHeight = 50

	maxRankTicks = 16
	// variantSpread is the width, in ranks, over which the variants' markers for one rank are spread.
	variantSpread = 0.6
)

// sweepPlotter draws the charts of a sweep's page.
type sweepPlotter struct {
	trials  []results.Trial
	summary *results.Summary
	namer   cellNamer
	err     error // the first from any chart
}

// rowGroup is the rows of one case in one cell: one for each variant.
type rowGroup []results.Row

// sweepPlots returns the sections of charts, leaving out those for which the sweep has no data.
func sweepPlots(trials []results.Trial, summary *results.Summary) ([]section, error) {
	p := &sweepPlotter{trials: trials, summary: summary, namer: summaryNamer(summary)}
	sections := []section{p.overheadSection(), p.ranksSection(), p.scalingSection(), p.pcieSection()}
	return slices.DeleteFunc(sections, func(s section) bool { return len(s.Figures) == 0 }), p.err
}

// addFigure adds a chart to a section, unless it has no data. It reports whether the section has room for more.
func (p *sweepPlotter) addFigure(s *section, caption string, c *chart) (hasRoom bool) {
	if len(c.legend) == 0 && c.err == nil {
		return true
	}

	drawn, err := c.figure(caption)
	p.err = cmp.Or(p.err, err)
	s.Figures = append(s.Figures, drawn)
	if len(s.Figures) < maxFigures {
		return true
	}

	s.Text += fmt.Sprintf(" No more than the first %d charts are drawn.", maxFigures)
	return false
}

func (p *sweepPlotter) groups() []rowGroup {
	var groups []rowGroup
	for rows := range slices.Chunk(p.summary.Rows, len(p.summary.Variants)) {
		groups = append(groups, rows)
	}
	return groups
}

func (p *sweepPlotter) nameOf(row results.Row) string {
	return p.namer.name(row.Cell, row.Case)
}

// measuredCases returns a row's case from each of its successful trials.
func (p *sweepPlotter) measuredCases(row results.Row) []results.Case {
	var cases []results.Case
	for _, trial := range p.trials {
		if trial.Cell != row.CellIndex || trial.Variant != row.Variant || trial.Error != "" {
			continue
		}
		for _, c := range trial.Result.Cases {
			if c.Name == row.Case && c.Skipped == "" {
				cases = append(cases, c)
			}
		}
	}
	return cases
}

func (p *sweepPlotter) overheadSection() section {
	s := section{
		Heading: "Overhead",
		Text: "Time added to the baseline's, with 95% intervals. " +
			"Rows with a compute limit are left out: throttling is not overhead.",
	}

	rows := slices.DeleteFunc(slices.Clone(p.summary.Rows), func(row results.Row) bool {
		c := row.Comparison
		return c == nil || c.Verdict == results.Throttled || c.Verdict == results.Void
	})

	caption := "Against " + variantLabel(p.summary, baseline) + ", on " + p.summary.Device.String()
	for chunk := range slices.Chunk(rows, maxOverheadRows) {
		if !p.addFigure(&s, caption, p.overheadChart(chunk)) {
			break
		}
	}
	return s
}

// overheadChart draws one interval under another, with a heading above each group. y counts rows downwards from 0.
func (p *sweepPlotter) overheadChart(rows []results.Row) *chart {
	c := newChart("overhead, %", "")
	byVariant := make([]points, len(p.summary.Variants))

	y := 0.0
	for i, row := range rows {
		startsGroup := i == 0 || row.CellIndex != rows[i-1].CellIndex || row.Case != rows[i-1].Case
		if startsGroup {
			y--
			c.rowLabels = append(c.rowLabels, rowLabel{y: y, text: p.nameOf(row)})
		}

		y--
		ratio, interval := row.Comparison.Ratio, row.Comparison.CI
		byVariant[row.Variant] = append(byVariant[row.Variant], point{
			x:     100 * (ratio - 1),
			y:     y,
			below: 100 * (ratio - interval[0]),
			above: 100 * (interval[1] - ratio),
		})

		// The line at zero is drawn row by row, so that it does not cross the headings.
		c.addLine(styleOf(baseline), points{{y: y + 0.5}, {y: y - 0.5}})
	}

	for variant, data := range byVariant {
		c.addXErrorBars(styleOf(variant), data)
		c.addMarkers(styleOf(variant), variantLabel(p.summary, variant), data)
	}

	c.y.hidden = true
	c.y.max = -0.5
	c.height = overheadAxisHeight - overheadRowHeight*y
	return c
}

func (p *sweepPlotter) ranksSection() section {
	s := section{
		Heading: "Each rank's step times",
		Text: "A rank's median step, with a bar from its fastest step to its 99th percentile. " +
			"Each is the median over the rounds.",
	}

	for _, group := range p.groups() {
		if !p.addFigure(&s, p.nameOf(group[0]), p.ranksChart(group)) {
			break
		}
	}
	return s
}

// ranksChart compares a job's ranks with each other. It is empty for a job of one rank.
func (p *sweepPlotter) ranksChart(group rowGroup) *chart {
	c := newChart("rank", "ms per step")

	ranks := 0
	for _, row := range group {
		data := stepTimesByRank(p.measuredCases(row))
		if len(data) < 2 {
			continue
		}
		ranks = max(ranks, len(data))

		offset := variantSpread * ((float64(row.Variant)+0.5)/float64(len(group)) - 0.5)
		for i := range data {
			data[i].x += offset
		}
		c.addYErrorBars(styleOf(row.Variant), data)
		c.addMarkers(styleOf(row.Variant), variantLabel(p.summary, row.Variant), data)
	}

	var ticks []tick
	tickStep := 1 + ranks/(maxRankTicks+1)
	for rank := 0; rank < ranks; rank += tickStep {
		ticks = append(ticks, tick{value: float64(rank), label: strconv.Itoa(rank)})
	}

	c.x.ticks = ticks
	c.x.min = -0.5
	c.x.max = float64(ranks) - 0.5
	c.y.include(0)
	return c
}

// stepTimesByRank returns a point for each rank, from the same case in several rounds.
func stepTimesByRank(rounds []results.Case) points {
	var data points
	for rank := 0; ; rank++ {
		var medians, fastest, slowest []float64
		for _, round := range rounds {
			if rank < len(round.Ranks) {
				times := round.Ranks[rank].MSPerStep
				medians = append(medians, times.Median)
				fastest = append(fastest, times.Min)
				slowest = append(slowest, times.P99)
			}
		}
		if len(medians) == 0 {
			return data
		}

		median := stats.Median(medians)
		data = append(data, point{
			x:     float64(rank),
			y:     median,
			below: median - stats.Median(fastest),
			above: stats.Median(slowest) - median,
		})
	}
}

func (p *sweepPlotter) pcieSection() section {
	s := section{
		Heading: "PCIe over time",
		Text:    "Traffic to the GPU (solid) and from it (dashed) in each variant's first round, as NVML samples it.",
	}

	for _, group := range p.groups() {
		if !p.addFigure(&s, p.nameOf(group[0]), p.pcieChart(group)) {
			break
		}
	}
	return s
}

func (p *sweepPlotter) pcieChart(group rowGroup) *chart {
	c := newChart("seconds", "MB/s")
	for _, row := range group {
		rounds := p.measuredCases(row)
		if len(rounds) == 0 || rounds[0].Telemetry == nil {
			continue
		}

		var toGPU, fromGPU points
		for _, sample := range rounds[0].Telemetry.PCIeSeries {
			toGPU = append(toGPU, point{x: sample.Seconds, y: sample.RX / bytesPerMB})
			fromGPU = append(fromGPU, point{x: sample.Seconds, y: sample.TX / bytesPerMB})
		}

		style := styleOf(row.Variant)
		c.addLine(style, toGPU)
		c.addLine(style.withDashes(), fromGPU)
		c.addMarkers(style, variantLabel(p.summary, row.Variant), toGPU)
	}

	c.y.include(0)
	return c
}
