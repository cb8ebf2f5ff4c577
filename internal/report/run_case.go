package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/rendezvous"
	"github.com/gorun/gorun/units"
)

const (
	// A job of more than maxListedRanks ranks shows only the first few ranks and its stragglers.
	maxListedRanks = 32
	firstFewRanks  = 8

	// minSharedMFU is the percentage of a shared GPU's peak below which the FLOP rate is not shown.
	minSharedMFU = 1

	bytesPerMB = 1e6
)

// writeCase writes a case's table of ranks, and the figures below it.
func writeCase(out *strings.Builder, device results.Device, c results.Case) {
	if c.Skipped != "" {
		writeLines(out, "case ", c.Name+": skipped: "+c.Skipped)
		return
	}

	writeLines(out, "case ", fmt.Sprintf("%s: %s, %s", c.Name, units.Count(c.Steps, "step"), verificationText(c)))
	out.WriteString(rankTable(c).aligned(tabwriter.AlignRight))
	if len(c.Ranks) > maxListedRanks {
		writeLines(out, indent, "(--json lists every rank)")
	}

	writePhases(out, c)
	writeMetrics(out, c.Metrics)
	if c.Efficiency != nil && isFLOPRateMeaningful(device, c.Efficiency) {
		writeEfficiency(out, c.Efficiency)
	}
	if len(c.Stragglers) > 0 {
		writeLines(out, indent, "stragglers: "+rendezvous.NameRanks(c.Stragglers))
	}
	if c.Telemetry != nil {
		writeTelemetry(out, c.Telemetry)
	}
	if c.Trace != "" {
		writeLabelled(out, "trace", c.Trace)
	}
}

func writeLabelled(out *strings.Builder, label, value string) {
	writeLines(out, indent, fmt.Sprintf("%-18s %s", label, value))
}

// rankTable has a row for each listed rank, and one for the whole job.
func rankTable(c results.Case) table {
	counters := keysStartingWith(c.Counters, "launches")
	t := newTable("rank", "host", "ms/step median", "mean", "min", "max", "p99", "stddev")
	for _, name := range counters {
		t.Header = append(t.Header, name+"/step")
	}

	addRow := func(rank, host string, ms stats.Summary, totals map[string]int64) {
		row := []string{rank, host}
		for _, value := range []float64{ms.Median, ms.Mean, ms.Min, ms.Max, ms.P99, ms.StdDev} {
			row = append(row, formatLike(c.MSPerStep.Median, value))
		}
		for _, name := range counters {
			perStep := fmt.Sprintf("%.1f", float64(totals[name])/float64(c.Steps))
			row = append(row, strings.TrimSuffix(perStep, ".0"))
		}
		t.addRow(row...)
	}

	for _, rank := range listedRanks(c) {
		addRow(strconv.Itoa(rank.Rank), rank.Host, rank.MSPerStep, rank.Counters)
	}
	addRow("all", "", *c.MSPerStep, c.Counters)
	return t
}

func listedRanks(c results.Case) []results.Rank {
	if len(c.Ranks) <= maxListedRanks {
		return c.Ranks
	}

	stragglers := c.Stragglers[:min(len(c.Stragglers), maxListedRanks)]
	var listed []results.Rank
	for i, rank := range c.Ranks {
		if i < firstFewRanks || slices.Contains(stragglers, rank.Rank) {
			listed = append(listed, rank)
		}
	}
	return listed
}

func writePhases(out *strings.Builder, c results.Case) {
	for _, name := range keysStartingWith(c.Phases, plugins.Compute, plugins.Communication, results.Waiting) {
		phase := c.Phases[name]
		value := formatLike(c.MSPerStep.Median, phase.MS) + " ms"
		if phase.PeakBytes != nil {
			value += ", peak memory " + units.FormatSize(*phase.PeakBytes)
		}
		writeLabelled(out, name, value)
	}
}

func writeMetrics(out *strings.Builder, metrics map[string]results.Metric) {
	for _, name := range sortedKeys(metrics) {
		if name == plugins.HostTime {
			continue // it serves to find stragglers, which are shown instead
		}

		metric := metrics[name]
		value := joinNonEmpty(" ", formatRounded(metric.Median), metric.Unit)
		if metric.Min != metric.Max {
			low := formatLike(metric.Median, metric.Min)
			high := formatLike(metric.Median, metric.Max)
			value += " (" + low + " to " + high + ")"
		}
		writeLabelled(out, name, value)
	}
}

// isFLOPRateMeaningful reports whether a FLOP rate says anything about the device. On the CPU driver it does not,
// unless the user gave a peak to compare it with. Nor does it when ranks spend nearly all of their time taking turns
// on a GPU.
func isFLOPRateMeaningful(device results.Device, efficiency *results.Efficiency) bool {
	hasPeak := efficiency.PeakTFLOPS != 0
	if device.Kind == deviceCPU {
		return hasPeak
	}
	return device.RanksPerGPU <= 1 || efficiency.MFU >= minSharedMFU
}

func writeEfficiency(out *strings.Builder, e *results.Efficiency) {
	value := fmt.Sprintf("%s TFLOP/s per device in %s", formatRounded(e.TFLOPS), e.Precision)
	if e.PeakTFLOPS != 0 {
		value += fmt.Sprintf("; MFU %.3g%%, HFU %.3g%% of %g", e.MFU, e.HFU, e.PeakTFLOPS)
	}
	writeLabelled(out, "arithmetic", value)
}

func writeTelemetry(out *strings.Builder, t *results.Telemetry) {
	writeReading := func(label string, reading *results.Reading, format func(float64) string) {
		if reading != nil {
			writeLabelled(out, label, "mean "+format(reading.Mean)+", peak "+format(reading.Peak))
		}
	}
	rate := func(bytesPerSecond float64) string { return fmt.Sprintf("%.1f MB/s", bytesPerSecond/bytesPerMB) }
	percent := func(value float64) string { return fmt.Sprintf("%.0f%%", value) }
	size := func(bytes float64) string { return units.FormatSize(int64(bytes)) }
	frequency := func(megahertz float64) string { return fmt.Sprintf("%.0f MHz", megahertz) }

	writeReading("PCIe to the GPU", t.PCIeRX, rate)
	writeReading("PCIe from the GPU", t.PCIeTX, rate)
	writeReading("utilisation", t.Utilisation, percent)
	writeReading("memory used", t.Memory, size)
	writeReading("SM clock", t.Clock, frequency)
	if t.Throttled != nil {
		writeLabelled(out, "clock throttled", percent(*t.Throttled)+" of the time")
	}
}
