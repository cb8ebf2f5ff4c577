// Package report renders results for people.
package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/rendezvous"
	"github.com/gorun/gorun/units"
)

// Past this many ranks the table lists only the first few and the stragglers.
const listedRanks = 32

// CPUNotice goes with every figure from the CPU driver.
const CPUNotice = "These figures are from the CPU: they are not GPU overheads or GPU measurements."

// Run writes one run's result as text.
func Run(w io.Writer, r *results.Result) error {
	var out strings.Builder
	fmt.Fprintf(&out, "workload    %s, %s\n", plain(r.Workload), units.Count(r.WorldSize, "rank"))
	if len(r.Params) > 0 {
		fmt.Fprintf(&out, "parameters  %s\n", plain(pairs(r.Params)))
	}
	fmt.Fprintf(&out, "device      %s\n", plain(r.Device.String()))
	fmt.Fprintf(&out, "interposer  %s\n", plain(interposerLine(r.Interposer)))
	if r.Workload == collectivesWorkload {
		writeCollectives(&out, r)
	} else {
		for _, c := range r.Cases {
			out.WriteString("\n")
			writeCase(&out, c)
		}
	}
	if r.Device.Kind == "cpu" || len(r.Warnings) > 0 {
		out.WriteString("\n")
	}
	if r.Device.Kind == "cpu" {
		out.WriteString(CPUNotice + " Default sizes are smaller on the CPU.\n")
	}
	for _, warning := range r.Warnings {
		fmt.Fprintf(&out, "warning: %s\n", plain(warning))
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func interposerLine(i results.Interposer) string {
	parts := []string{i.Label}
	if i.Label != i.Name {
		parts[0] += " (" + i.Name + ")"
	}
	if i.Model {
		parts = append(parts, "a model")
	}
	if i.Loaded {
		parts = append(parts, "loaded in every rank")
	}
	if i.Intercepts != nil && !*i.Intercepts {
		parts = append(parts, "INTERCEPTS NOTHING")
	}
	if limits := limitsText(i.MemoryBytes, i.ComputePercent); limits != "" {
		parts = append(parts, limits)
	}
	return strings.Join(parts, ", ")
}

func limitsText(memoryBytes int64, computePercent int) string {
	var parts []string
	if memoryBytes != 0 {
		parts = append(parts, "memory "+units.FormatSize(memoryBytes))
	}
	if computePercent != 0 {
		parts = append(parts, fmt.Sprintf("compute %d%%", computePercent))
	}
	return strings.Join(parts, ", ")
}

func writeCase(out *strings.Builder, c results.Case) {
	if c.Skipped != "" {
		fmt.Fprintf(out, "case %s: skipped: %s\n", plain(c.Name), plain(c.Skipped))
		return
	}
	verdict := "not verified"
	if c.Wrong != "" {
		verdict = "WRONG ANSWER, so these times are void"
	} else if c.Verified != nil {
		verdict = "verified"
	}
	fmt.Fprintf(out, "case %s: %s, %s\n", plain(c.Name), units.Count(c.Steps, "step"), verdict)

	counters := slices.Sorted(maps.Keys(c.Counters))
	slices.SortStableFunc(counters, func(a, b string) int { // launches first
		return cmp.Compare(slices.Index([]string{"launches"}, b), slices.Index([]string{"launches"}, a))
	})
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "rank\thost\tms/step median\tmean\tmin\tmax\tp99\tstddev\t")
	for _, name := range counters {
		fmt.Fprintf(table, "%s/step\t", plain(name))
	}
	row := func(rank, host string, s stats.Summary, totals map[string]int64) {
		fmt.Fprintf(table, "\n%s\t%s\t", rank, plain(host))
		for _, value := range []float64{s.Median, s.Mean, s.Min, s.Max, s.P99, s.StdDev} {
			fmt.Fprintf(table, "%s\t", inScaleOf(c.MSPerStep.Median, value))
		}
		for _, name := range counters {
			fmt.Fprintf(table, "%s\t", strings.TrimSuffix(fmt.Sprintf("%.1f", float64(totals[name])/float64(c.Steps)), ".0"))
		}
	}
	for i, rank := range c.Ranks {
		if len(c.Ranks) <= listedRanks || i < listedRanks/4 || slices.Contains(c.Stragglers[:min(len(c.Stragglers), listedRanks)], rank.Rank) {
			row(fmt.Sprint(rank.Rank), rank.Host, rank.MSPerStep, rank.Counters)
		}
	}
	row("all", "", *c.MSPerStep, c.Counters)
	fmt.Fprintln(table)
	table.Flush()
	if len(c.Ranks) > listedRanks {
		out.WriteString("  (--json lists every rank)\n")
	}
	writeBreakdown(out, c)
	if len(c.Stragglers) > 0 {
		fmt.Fprintf(out, "  stragglers: %s\n", rendezvous.NameRanks(c.Stragglers))
	}
	if c.Telemetry != nil {
		writeTelemetry(out, c.Telemetry)
	}
	if c.Trace != "" {
		fmt.Fprintf(out, "  %-18s %s\n", "trace", plain(c.Trace))
	}
}

// writeBreakdown says where the step's time went, and what it achieved.
func writeBreakdown(out *strings.Builder, c results.Case) {
	order := []string{results.Waiting, plugins.Communication, plugins.Compute}
	names := slices.Sorted(maps.Keys(c.Phases))
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(slices.Index(order, b), slices.Index(order, a)) })
	for _, name := range names {
		phase := c.Phases[name]
		fmt.Fprintf(out, "  %-18s %s ms", plain(name), inScaleOf(c.MSPerStep.Median, phase.MS))
		if phase.PeakBytes != nil {
			fmt.Fprintf(out, ", peak memory %s", units.FormatSize(*phase.PeakBytes))
		}
		out.WriteString("\n")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Metrics)) {
		m := c.Metrics[name]
		fmt.Fprintf(out, "  %-18s %s", plain(name), strings.TrimSpace(inScaleOf(math.Abs(m.Median), m.Median)+" "+plain(m.Unit)))
		if m.Min != m.Max {
			fmt.Fprintf(out, " (%s to %s)", inScaleOf(math.Abs(m.Median), m.Min), inScaleOf(math.Abs(m.Median), m.Max))
		}
		out.WriteString("\n")
	}
	if e := c.Efficiency; e != nil {
		fmt.Fprintf(out, "  %-18s %s TFLOP/s a device in %s", "arithmetic", inScaleOf(e.TFLOPS, e.TFLOPS), plain(e.Precision))
		if e.PeakTFLOPS != 0 {
			fmt.Fprintf(out, "; MFU %.3g%%, HFU %.3g%% of %g", e.MFU, e.HFU, e.PeakTFLOPS)
		}
		out.WriteString("\n")
	}
}

func writeTelemetry(out *strings.Builder, t *results.Telemetry) {
	megabytes := func(value float64) string { return fmt.Sprintf("%.1f MB/s", value/1e6) }
	for _, line := range []struct {
		name    string
		reading *results.Reading
		format  func(float64) string
	}{
		{"PCIe to the GPU", t.PCIeRX, megabytes},
		{"PCIe from the GPU", t.PCIeTX, megabytes},
		{"utilisation", t.Utilisation, func(value float64) string { return fmt.Sprintf("%.0f%%", value) }},
		{"memory used", t.Memory, func(value float64) string { return units.FormatSize(int64(value)) }},
		{"SM clock", t.Clock, func(value float64) string { return fmt.Sprintf("%.0f MHz", value) }},
	} {
		if line.reading != nil {
			fmt.Fprintf(out, "  %-18s mean %s, peak %s\n", line.name, line.format(line.reading.Mean), line.format(line.reading.Peak))
		}
	}
	if t.Throttled != nil {
		fmt.Fprintf(out, "  %-18s %.0f%% of the time\n", "clock throttled", *t.Throttled)
	}
}
