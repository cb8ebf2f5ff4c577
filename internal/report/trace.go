package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/gorun/gorun/internal/analyze/trace"
	"github.com/gorun/gorun/units"
)

// TraceSummary writes where a job's time goes, as "text" or "html". The diagnosis comes last in a terminal, where it
// stays in view, and first on a page.
func TraceSummary(w io.Writer, format string, s *trace.Summary) error {
	d := document{Title: "Where the time goes", Facts: traceFacts(s), Warnings: s.Warnings}
	d.noteIfCPU(s.Device)

	// Tables with one row for each rank list more ranks than do those with several, and the timeline.
	listed := firstRanksAndStragglers(s, maxListedRanks)
	detailed := firstRanksAndStragglers(s, firstFewRanks)
	if len(detailed) < len(s.Ranks) {
		d.Notes = append(d.Notes,
			"Some tables show only the first ranks and the stragglers: --rank chooses others, and --json has all.")
	}

	tables := nonEmptyTables(
		gpuTimeSection(listed),
		hostTimeSection(listed),
		kernelTypeSection(listed),
		topKernelSection(s),
		topOperatorSection(s),
		idleSection(detailed),
		launchSection(listed),
		copySection(detailed),
		stragglerSection(s.Lateness),
	)
	diagnosis := section{Heading: "Diagnosis: " + string(s.Diagnosis.Kind), List: s.Diagnosis.Evidence}
	advice := section{Heading: "What to try", List: s.Diagnosis.Advice}

	if format != formatHTML {
		diagnosis.Text = s.Diagnosis.Summary
		d.Sections = append(tables, diagnosis, advice)
		return d.writeText(w)
	}

	timeline, err := timelineSection(detailed)
	if err != nil {
		return err
	}
	d.Conclusion = s.Diagnosis.Summary
	d.Sections = append([]section{diagnosis, advice, timeline}, tables...)
	return d.writeHTML(w)
}

func traceFacts(s *trace.Summary) []string {
	source := s.Ranks[0].File
	if len(s.Ranks) > 1 {
		source += " and " + units.Count(len(s.Ranks)-1, "other file")
	}
	if s.WorldSize > len(s.Ranks) {
		source += fmt.Sprintf(": %d of the job's %d ranks", len(s.Ranks), s.WorldSize)
	}

	facts := []string{source}
	if s.RoundedUS {
		facts = append(facts, "Times are rounded inwards to whole microseconds, which overstates idle time.")
	}
	return facts
}

// firstRanksAndStragglers returns up to limit of each, in rank order.
func firstRanksAndStragglers(s *trace.Summary, limit int) []*trace.Rank {
	stragglers := s.Stragglers[:min(len(s.Stragglers), limit)]

	var ranks []*trace.Rank
	for i, rank := range s.Ranks {
		if i < limit || slices.Contains(stragglers, rank.Rank) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// nonEmptyTables returns the sections that have rows, without their empty columns.
func nonEmptyTables(sections ...section) []section {
	var kept []section
	for _, s := range sections {
		if len(s.Table.Rows) > 0 {
			s.Table.dropEmptyColumns()
			kept = append(kept, s)
		}
	}
	return kept
}

func gpuTimeSection(ranks []*trace.Rank) section {
	t := newTable("rank", "steps", "step", "span", "idle", "compute", "non-compute", "communication overlapped")
	for _, rank := range ranks {
		if rank.Host != nil {
			continue
		}

		steps, stepTime := formatSteps(rank)
		t.addRow(
			strconv.Itoa(rank.Rank),
			steps,
			stepTime,
			units.FormatMicros(rank.SpanUS),
			formatPercent(rank.IdlePct),
			formatPercent(rank.ComputePct),
			formatPercent(rank.NonComputePct),
			formatOverlap(rank.OverlapPct),
		)
	}
	return section{Heading: "GPU time", Table: t}
}

func hostTimeSection(ranks []*trace.Rank) section {
	t := newTable("rank", "steps", "step", "operators", "only collectives", "other", "communication overlapped")
	for _, rank := range ranks {
		if rank.Host == nil {
			continue
		}

		steps, stepTime := formatSteps(rank)
		t.addRow(
			strconv.Itoa(rank.Rank),
			steps,
			stepTime,
			formatPercent(rank.Host.OperatorsPct),
			formatPercent(rank.Host.CommunicationPct),
			formatPercent(rank.Host.OtherPct),
			formatOverlap(rank.Host.OverlapPct),
		)
	}
	return section{Heading: "Host time (the trace has no GPU events)", Table: t}
}

// formatSteps returns nothing for a trace that marks no steps.
func formatSteps(rank *trace.Rank) (count, meanTime string) {
	if rank.Steps == 0 {
		return "", ""
	}
	return strconv.Itoa(rank.Steps), units.FormatMicros(rank.StepUS)
}

func formatOverlap(percent *float64) string {
	if percent == nil {
		return ""
	}
	return formatPercent(*percent)
}

func kernelTypeSection(ranks []*trace.Rank) section {
	t := newTable("rank", "COMP", "COMM", "MEM", "COMP+COMM", "COMP+MEM", "COMM+MEM", "COMP+COMM+MEM")
	for _, rank := range ranks {
		if len(rank.KernelTypes) == 0 {
			continue
		}

		row := make([]string, len(t.Header))
		row[0] = strconv.Itoa(rank.Rank)
		for _, share := range rank.KernelTypes {
			row[slices.Index(t.Header, share.Type)] = formatPercent(share.Pct)
		}
		t.addRow(row...)
	}
	return section{Heading: "Busy time, by what runs", Table: t}
}

func topKernelSection(s *trace.Summary) section {
	t := newTable("share", "total", "count", "mean", "type", "name")
	for _, kernel := range s.TopKernels {
		t.addRow(
			formatPercent(kernel.Pct),
			units.FormatMicros(kernel.TotalUS),
			fmt.Sprint(kernel.Count),
			units.FormatMicros(kernel.MeanUS),
			kernel.Type,
			trace.Abbreviate(kernel.Name),
		)
	}

	return section{Heading: overAllRanks("Top kernels", s), Table: t}
}

func topOperatorSection(s *trace.Summary) section {
	t := newTable("self", "total", "count", "name")
	for _, operator := range s.TopOperators {
		t.addRow(
			units.FormatMicros(operator.SelfUS),
			units.FormatMicros(operator.TotalUS),
			fmt.Sprint(operator.Count),
			trace.Abbreviate(operator.Name),
		)
	}
	return section{Heading: overAllRanks("Top operators", s), Table: t}
}

func overAllRanks(heading string, s *trace.Summary) string {
	if len(s.Ranks) > 1 {
		return heading + ", over all ranks"
	}
	return heading
}

func idleSection(ranks []*trace.Rank) section {
	t := newTable("rank", "stream", "host wait", "kernel wait", "other")
	for _, rank := range ranks {
		for _, idle := range rank.Idle {
			stream := fmt.Sprint(idle.Stream)
			usesSeveralGPUs := rank.Idle[0].Device != rank.Idle[len(rank.Idle)-1].Device // they are sorted by device
			if usesSeveralGPUs {
				stream += fmt.Sprint(" of GPU ", idle.Device)
			}

			t.addRow(
				strconv.Itoa(rank.Rank),
				stream,
				units.FormatMicros(idle.HostWaitUS),
				units.FormatMicros(idle.KernelWaitUS),
				units.FormatMicros(idle.OtherUS),
			)
		}
	}
	return section{Heading: "Idle time of each stream, by cause", Table: t}
}

func launchSection(ranks []*trace.Rank) section {
	t := newTable("rank", "calls", "of host time", "call", "kernel", "delay to start",
		"kernels shorter than their call")

	for _, rank := range ranks {
		launches := rank.Launches
		if launches.Kernels == 0 {
			continue
		}

		t.addRow(
			strconv.Itoa(rank.Rank),
			strconv.Itoa(launches.Calls),
			formatPercent(launches.HostPct),
			formatSpread(launches.Call),
			formatSpread(launches.Kernel),
			formatSpread(launches.Delay),
			fmt.Sprintf("%d of %d", launches.ShortKernels, launches.Kernels),
		)
	}
	return section{Heading: "Launches: median (99th percentile)", Table: t}
}

func formatSpread(spread *trace.Spread) string {
	if spread == nil {
		return ""
	}
	return units.FormatMicros(spread.MedianUS) + " (" + units.FormatMicros(spread.P99US) + ")"
}

func copySection(ranks []*trace.Rank) section {
	t := newTable("rank", "count", "size", "time", "GB/s", "peak GB/s", "kind")
	for _, rank := range ranks {
		for _, copies := range rank.Copies {
			var size, meanRate, peakRate string
			if copies.GBps > 0 {
				size = units.FormatSize(copies.Bytes)
				meanRate = fmt.Sprintf("%.2f", copies.GBps)
				peakRate = fmt.Sprintf("%.2f", copies.PeakGBps)
			}

			t.addRow(
				strconv.Itoa(rank.Rank),
				fmt.Sprint(copies.Count),
				size,
				units.FormatMicros(copies.TimeUS),
				meanRate,
				peakRate,
				trace.Abbreviate(copies.Name),
			)
		}
	}
	return section{Heading: "Copies", Table: t}
}

func stragglerSection(stragglers []trace.Lateness) section {
	t := newTable("rank", "late by", "of its step", "late in")
	for _, straggler := range stragglers {
		t.addRow(
			strconv.Itoa(straggler.Rank),
			units.FormatMicros(straggler.LateUS),
			formatPercent(straggler.StepPct),
			fmt.Sprintf("%d of %s", straggler.LateSteps, units.Count(straggler.Steps, "step")),
		)
	}
	return section{Heading: "Stragglers", Table: t}
}
