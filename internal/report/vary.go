package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/gorun/gorun/internal/experiment/vary"
	"github.com/gorun/gorun/units"
)

const gibibyte = 1 << 30

// Configurations writes a ranked grid of predictions, as "text" or "html". It has at least one.
func Configurations(w io.Writer, format string, r *vary.Result) error {
	d := document{Title: "Predictions for " + r.Program, Table: configurationTable(r), Warnings: r.Warnings}
	d.lead(format, configurationConclusion(r))

	if best := r.Configurations[0]; best.Result != nil {
		d.Notes = []string{best.Assumes}
		d.noteIfCPU(best.Device.Kind)
	}

	failures := section{Heading: "Failures"}
	for _, c := range r.Configurations {
		if c.Error != "" {
			failures.List = append(failures.List, c.Label(r.Axes)+": "+c.Error)
		}
	}
	if len(failures.List) > 0 {
		d.Sections = append(d.Sections, failures)
	}

	if format == formatHTML && fits(r.Configurations[0]) {
		plots, err := configurationPlots(r)
		if err != nil {
			return err
		}
		d.Sections = append(d.Sections, plots)
	}
	return d.write(w, format)
}

func fits(c *vary.Configuration) bool {
	return c.Result != nil && c.Fits
}

func configurationConclusion(r *vary.Result) string {
	best := r.Configurations[0]

	switch {
	case !fits(best):
		return "Predicted: no configuration of " + r.Program + " ran and fitted in memory."
	case best.ThroughputPerGPU > 0:
		return fmt.Sprintf("Predicted: %s has the most throughput for each GPU, %s a second.",
			best.Label(r.Axes), formatRounded(best.ThroughputPerGPU))
	default:
		return fmt.Sprintf("Predicted: %s has the shortest step, %s. To rank by throughput, give --global-batch.",
			best.Label(r.Axes), formatMillis(best.StepMS))
	}
}

func configurationTable(r *vary.Result) table {
	t := newTable("place", "configuration", "GPUs", "step", "per GPU and second", "communication", "exposed",
		"bubble", "peak memory")

	for i, c := range r.Configurations {
		row := make([]string, len(t.Header))

		switch {
		case c.Result == nil:
			copy(row, []string{"-", c.Label(r.Axes), "", "failed"})
		case !c.Fits:
			copy(row, []string{"-", c.Label(r.Axes), strconv.Itoa(c.WorldSize), "out of memory"})
		default:
			var throughput, bubble string
			if c.ThroughputPerGPU > 0 {
				throughput = formatRounded(c.ThroughputPerGPU)
			}
			if c.Pipeline != nil {
				bubble = formatPercent(c.Pipeline.BubblePct)
			}

			row = []string{
				strconv.Itoa(i + 1), c.Label(r.Axes), strconv.Itoa(c.WorldSize), formatMillis(c.StepMS), throughput,
				formatMillis(c.CommunicationMS), formatMillis(c.ExposedMS), bubble, units.FormatSize(c.PeakMemoryBytes),
			}
		}
		t.addRow(row...)
	}

	t.dropEmptyColumns()
	return t
}

// configurationPlots draws speed and memory along one axis: the node count if that varies, else the first.
func configurationPlots(r *vary.Result) (section, error) {
	along := max(0, slices.IndexFunc(r.Axes, func(axis vary.Axis) bool { return axis.Name == "nnodes" }))
	best := r.Configurations[0]

	speed := configurationChart(r, along, "step, ms", func(c *vary.Configuration) float64 { return c.StepMS })
	if best.ThroughputPerGPU > 0 {
		speed = configurationChart(r, along, "throughput per GPU and second",
			func(c *vary.Configuration) float64 { return c.ThroughputPerGPU })
	}

	memory := configurationChart(r, along, "peak memory, GiB",
		func(c *vary.Configuration) float64 { return float64(c.PeakMemoryBytes) / gibibyte })
	limit := float64(best.TargetMemoryBytes) / gibibyte
	memory.addLine(styleOf(0).withDashes(), points{{x: memory.x.min, y: limit}, {x: memory.x.max, y: limit}})

	speedFigure, speedErr := speed.figure("Scaling")
	memoryFigure, memoryErr := memory.figure("Memory; the dashed line is the GPU's")

	return section{
		Heading: "Predicted scaling and memory",
		Text:    "A configuration that is out of memory has no point.",
		Figures: []figure{speedFigure, memoryFigure},
	}, cmp.Or(speedErr, memoryErr)
}

// configurationChart has a line for each choice of the other axes' values.
func configurationChart(r *vary.Result, along int, yLabel string, y func(*vary.Configuration) float64) *chart {
	axis := r.Axes[along]
	others := slices.Delete(slices.Clone(r.Axes), along, along+1)

	lines := map[string]points{}
	for _, c := range r.Configurations {
		if fits(c) {
			x := float64(slices.Index(axis.Values, c.Settings[axis.Name]))
			lines[c.Label(others)] = append(lines[c.Label(others)], point{x: x, y: y(c)})
		}
	}

	c := newChart(axis.Name, yLabel)
	for i, label := range sortedKeys(lines) {
		slices.SortFunc(lines[label], func(a, b point) int { return cmp.Compare(a.x, b.x) })
		c.addLine(styleOf(i+1), lines[label])
		c.addMarkers(styleOf(i+1), label, lines[label])
	}

	c.x.ticks = categoryTicks(axis.Values)
	c.x.min, c.x.max = -0.25, float64(len(axis.Values))-0.75
	c.y.include(0)
	return c
}
