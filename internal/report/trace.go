package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/gorun/gorun/internal/analyze/trace"
	"github.com/gorun/gorun/units"
)

// Past this many ranks, the tables with several rows a rank and the timeline show only the first few and the stragglers.
const detailedRanks = 8

func percentText(value float64) string { return fmt.Sprintf("%.1f%%", value) }

// TraceSummary writes where a job's time goes, as "text" or "html".
func TraceSummary(w io.Writer, format string, s *trace.Summary) error {
	head := document{Title: "Where the time goes", Facts: traceFacts(s), Warnings: s.Warnings}
	if s.Device == "cpu" {
		head.Notes = append(head.Notes, CPUNotice)
	}
	listed, detailed := someRanks(s, listedRanks), someRanks(s, detailedRanks)
	if len(detailed) < len(s.Ranks) {
		head.Notes = append(head.Notes, "Some tables show only the first ranks and the stragglers: --rank chooses others, and --json has all.")
	}
	sections := slices.DeleteFunc([]section{
		temporalSection(listed), kernelTypeSection(listed), topKernelSection(s), idleSection(detailed),
		launchSection(listed), copySection(detailed), stragglerSection(s.Lateness),
	}, func(s section) bool { return len(s.Table.Rows) == 0 })
	for i := range sections {
		sections[i].Table.dropEmptyColumns()
	}
	if format == "html" {
		timeline, err := timelineSection(detailed)
		if err != nil {
			return err
		}
		sections = slices.Insert(sections, 0, timeline)
	}
	return writeSections(w, format, head, append(sections,
		section{Heading: "Diagnosis: " + string(s.Diagnosis.Kind), Text: s.Diagnosis.Summary, Table: document{Facts: s.Diagnosis.Evidence}},
		section{Heading: "What to try", Table: document{Facts: s.Diagnosis.Advice}}))
}

func traceFacts(s *trace.Summary) []string {
	source := s.Ranks[0].File
	if len(s.Ranks) > 1 {
		source += " and " + units.Count(len(s.Ranks)-1, "other file")
	}
	if s.WorldSize > len(s.Ranks) {
		source += fmt.Sprintf(": %d of the job's %d ranks", len(s.Ranks), s.WorldSize)
	}
	if s.RoundedUS {
		return []string{source, "Times are rounded inwards to whole microseconds, which overstates idle time."}
	}
	return []string{source}
}

func someRanks(s *trace.Summary, most int) (ranks []*trace.Rank) {
	for i, r := range s.Ranks {
		if i < most || slices.Contains(s.Stragglers[:min(len(s.Stragglers), most)], r.Rank) {
			ranks = append(ranks, r)
		}
	}
	return ranks
}

func temporalSection(ranks []*trace.Rank) section {
	s := tableSection("GPU time", "rank", "steps", "step", "span", "idle", "compute", "non-compute", "communication overlapped")
	for _, r := range ranks {
		steps, step, overlap := "", "", ""
		if r.Steps > 0 {
			steps, step = strconv.Itoa(r.Steps), units.FormatMicros(r.StepUS)
		}
		if r.OverlapPct != nil {
			overlap = percentText(*r.OverlapPct)
		}
		s.addRow(strconv.Itoa(r.Rank), steps, step, units.FormatMicros(r.SpanUS), percentText(r.IdlePct), percentText(r.ComputePct), percentText(r.NonComputePct), overlap)
	}
	return s
}

func kernelTypeSection(ranks []*trace.Rank) section {
	s := tableSection("Busy time, by what runs", "rank", "COMP", "COMM", "MEM", "COMP+COMM", "COMP+MEM", "COMM+MEM", "COMP+COMM+MEM")
	for _, r := range ranks {
		row := make([]string, len(s.Table.Header))
		row[0] = strconv.Itoa(r.Rank)
		for _, t := range r.KernelTypes {
			row[slices.Index(s.Table.Header, t.Type)] = percentText(t.Pct)
		}
		s.addRow(row...)
	}
	return s
}

func topKernelSection(summary *trace.Summary) section {
	s := tableSection("Top kernels", "share", "total", "count", "mean", "type", "name")
	if len(summary.Ranks) > 1 {
		s.Heading += ", over all ranks"
	}
	for _, k := range summary.TopKernels {
		s.addRow(percentText(k.Pct), units.FormatMicros(k.TotalUS), fmt.Sprint(k.Count), units.FormatMicros(k.MeanUS), k.Type, trace.Abbreviate(k.Name))
	}
	return s
}

func idleSection(ranks []*trace.Rank) section {
	s := tableSection("Idle time of each stream, by cause", "rank", "stream", "host wait", "kernel wait", "other")
	for _, r := range ranks {
		for _, idle := range r.Idle {
			stream := fmt.Sprint(idle.Stream)
			if r.Idle[0].Device != r.Idle[len(r.Idle)-1].Device {
				stream += fmt.Sprint(" of GPU ", idle.Device)
			}
			s.addRow(strconv.Itoa(r.Rank), stream, units.FormatMicros(idle.HostWaitUS), units.FormatMicros(idle.KernelWaitUS), units.FormatMicros(idle.OtherUS))
		}
	}
	return s
}

func launchSection(ranks []*trace.Rank) section {
	s := tableSection("Launches: median (99th percentile)", "rank", "calls", "of host time", "call", "kernel", "delay to start", "kernels shorter than their call")
	spread := func(s *trace.Spread) string {
		if s == nil {
			return ""
		}
		return units.FormatMicros(s.MedianUS) + " (" + units.FormatMicros(s.P99US) + ")"
	}
	for _, r := range ranks {
		if l := r.Launches; l.Kernels > 0 {
			s.addRow(strconv.Itoa(r.Rank), strconv.Itoa(l.Calls), percentText(l.HostPct), spread(l.Call), spread(l.Kernel), spread(l.Delay),
				fmt.Sprintf("%d of %d", l.ShortKernels, l.Kernels))
		}
	}
	return s
}

func copySection(ranks []*trace.Rank) section {
	s := tableSection("Copies", "rank", "count", "size", "time", "GB/s", "peak GB/s", "kind")
	for _, r := range ranks {
		for _, c := range r.Copies {
			size, mean, peak := "", "", ""
			if c.GBps > 0 {
				size, mean, peak = units.FormatSize(c.Bytes), fmt.Sprintf("%.2f", c.GBps), fmt.Sprintf("%.2f", c.PeakGBps)
			}
			s.addRow(strconv.Itoa(r.Rank), fmt.Sprint(c.Count), size, units.FormatMicros(c.TimeUS), mean, peak, trace.Abbreviate(c.Name))
		}
	}
	return s
}

func stragglerSection(late []trace.Lateness) section {
	s := tableSection("Stragglers", "rank", "late by", "of its step", "late in")
	for _, l := range late {
		s.addRow(strconv.Itoa(l.Rank), units.FormatMicros(l.LateUS), percentText(l.StepPct), fmt.Sprintf("%d of %s", l.LateSteps, units.Count(l.Steps, "step")))
	}
	return s
}
