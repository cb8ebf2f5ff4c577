package report

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/gorun/gorun/internal/analyze/predict"
	"github.com/gorun/gorun/units"
)

// Prediction writes how a job would run on a cluster, as "text" or "html".
func Prediction(w io.Writer, format string, r *predict.Result) error {
	d := document{Title: "Prediction for " + r.Program, Notes: []string{r.Assumes}, Warnings: r.Warnings}
	d.noteIfCPU(r.Device.Kind)

	job := r.Program + " on " + describeJob(r.Shape, r.Cluster)
	if !r.Fits {
		d.lead(format, "Predicted: "+job+" runs out of memory at "+units.FormatSize(r.TargetMemoryBytes)+".")
		return d.write(w, format)
	}

	d.Facts = []string{
		fmt.Sprintf("communication: %s a step, of which %s is exposed and %s hidden",
			formatMillis(r.CommunicationMS), formatMillis(r.ExposedMS), formatMillis(r.HiddenMS)),
		fmt.Sprintf("steps: the median of %d, marked by %s", r.Steps, r.StepsFoundBy),
	}
	if r.PeakMemoryBytes > 0 {
		d.Facts = append(d.Facts, "peak memory: "+describeMemory(r))
	}
	if r.Trace != "" {
		d.Facts = append(d.Facts, "trace: "+r.Trace)
	}
	d.lead(format, fmt.Sprintf("Predicted: %s takes %s a step.", job, formatMillis(r.StepMS)))

	d.Sections = nonEmptyTables(groupSection(r.Groups), pipelineSection(r.Pipeline),
		orderSection("communication a step", r.Orders))
	return d.write(w, format)
}

func formatMillis(millis float64) string {
	if millis == 0 {
		return "0 ms"
	}
	return units.FormatMicros(1e3 * millis)
}

func describeMemory(r *predict.Result) string {
	text := units.FormatSize(r.PeakMemoryBytes) + ", which fits in " + units.FormatSize(r.TargetMemoryBytes)
	if r.PeakReservedBytes > 0 {
		text += "; PyTorch reserved " + units.FormatSize(r.PeakReservedBytes)
	}
	return text
}

func groupSection(groups []predict.Group) section {
	t := newTable("group", "nodes × GPUs", "calls", "size", "time", "exposed", "hidden", "operations")
	for _, g := range groups {
		var operations []string
		for _, op := range g.Operations {
			operations = append(operations, string(op))
		}

		t.addRow(g.Name, g.String(), strconv.FormatFloat(g.Calls, 'g', 4, 64), units.FormatSize(int64(g.Bytes)),
			formatMillis(g.CommunicationMS), formatMillis(g.ExposedMS), formatMillis(g.HiddenMS),
			strings.Join(operations, ", "))
	}
	return section{Heading: "Communication in a step, by process group", Table: t}
}

func pipelineSection(p *predict.Pipeline) section {
	if p == nil {
		return section{}
	}

	t := newTable("rank", "busy", "peak memory")
	for _, stage := range p.Stages {
		t.addRow(strconv.Itoa(stage.Rank), formatMillis(stage.BusyMS), units.FormatSize(stage.PeakMemoryBytes))
	}

	return section{
		Heading: "Pipeline",
		Text: fmt.Sprintf("The bubble is %s of the step, with a micro-batch count of %d. "+
			"The script's own logs leave it out.", formatPercent(p.BubblePct), p.Microbatches),
		Table: t,
	}
}
