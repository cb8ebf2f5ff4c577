package trace

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gorun/gorun/rendezvous"
	"github.com/gorun/gorun/units"
)

// Kind is what limits a job.
type Kind string

// The kinds of diagnosis.
const (
	LaunchBound        Kind = "launch-bound"
	ComputeBound       Kind = "compute-bound"
	CommunicationBound Kind = "communication-bound"
	MemoryBound        Kind = "memory-bound" // by copies and memsets
	HostBound          Kind = "host-bound"
	Stalled            Kind = "stalled" // with work queued
	Waiting            Kind = "waiting" // for a straggler
)

// Diagnosis says in plain words what limits the job.
type Diagnosis struct {
	Kind     Kind     `json:"kind"`
	Summary  string   `json:"summary"`
	Evidence []string `json:"evidence"`
	Advice   []string `json:"advice"`
}

// budget shares out a rank's time, in percent. Communication and copies count only where no compute hides them.
type budget struct {
	compute, communication, copies, idle float64
	// The causes of idleness, which add up to it.
	hostWait, kernelWait, stalled float64
	launches                      Launches
}

func newBudget(r *recording, window span, o *occupancy, combinations [1 << Other]int64, g gaps, launches Launches) budget {
	var work union
	for i := range r.gpu {
		if r.gpu[i].isWork {
			work = work.with(r.gpu[i].span)
		}
	}
	share := func(time int64) float64 { return percent(time, window.length()) }
	communication, copies := combinations[1<<Communication]+combinations[1<<Communication|1<<Memory], combinations[1<<Memory]
	return budget{
		compute: share(work.length() - communication - copies), communication: share(communication), copies: share(copies),
		idle: share(window.length() - work.length()), launches: launches,
		hostWait: share(g.hostWait + window.length() - o.extent.length()), kernelWait: share(g.kernelWait), stalled: share(g.other),
	}
}

// outpacesLaunches reports whether the host does little but launch kernels that the GPU finishes as fast as they come.
// Then the GPU may well be busy most of the time. Launch calls also fill the host's time when they block on a
// full queue, but then the GPU has no gaps, or its kernels are long.
func (b budget) outpacesLaunches() bool {
	const leastHostPct, leastIdlePct, longestKernelUS = 50, 15, 20
	l := b.launches
	return l.Call != nil && l.Kernel != nil && l.HostPct >= leastHostPct && b.idle >= leastIdlePct &&
		l.Kernel.MedianUS <= max(longestKernelUS, l.Call.MedianUS/2)
}

func (b budget) kind() Kind {
	switch largest := max(b.compute, b.communication, b.copies, b.idle); {
	case b.communication == largest && largest > 0:
		return CommunicationBound
	case b.copies == largest && largest > 0:
		return MemoryBound
	case b.outpacesLaunches():
		return LaunchBound
	case b.compute == largest:
		return ComputeBound
	case b.stalled > b.hostWait+b.kernelWait:
		return Stalled
	case b.kernelWait > b.hostWait || b.launches.HostPct > b.hostWait/2:
		return LaunchBound
	}
	return HostBound
}

// typical returns a rank of the commonest kind, and how many have that kind.
func typical(ranks []*Rank) (*Rank, int) {
	counts := map[Kind]int{}
	for _, r := range ranks {
		counts[r.Diagnosis]++
	}
	r := slices.MaxFunc(ranks, func(a, b *Rank) int { return cmp.Compare(counts[a.Diagnosis], counts[b.Diagnosis]) })
	return r, counts[r.Diagnosis]
}

func diagnose(ranks []*Rank, late []Lateness) Diagnosis {
	if len(late) > 0 {
		return diagnoseStragglers(ranks, late)
	}
	r, alike := typical(ranks)
	d, b := Diagnosis{Kind: r.Diagnosis}, r.budget
	d.Summary, d.Advice = explain(d.Kind)
	d.Evidence = []string{fmt.Sprintf("The GPU computes for %.0f%% of the time, only communicates for %.0f%%, only copies for %.0f%% and is idle for %.0f%%.",
		b.compute, b.communication, b.copies, b.idle)}
	d.Evidence = append(d.Evidence, r.evidence()...)
	if len(ranks) > 1 {
		d.Evidence = append(d.Evidence, fmt.Sprintf("These are rank %d's figures; %d of the %d ranks are %s.", r.Rank, alike, len(ranks), d.Kind))
	}
	const worthMentionPct = 20
	if d.Kind != CommunicationBound && b.communication >= worthMentionPct {
		d.Advice = append(d.Advice, fmt.Sprintf("Overlap more communication with compute: that could save up to %.0f%%.", b.communication))
	}
	if d.Kind == ComputeBound && b.idle >= worthMentionPct {
		d.Advice = append(d.Advice, fmt.Sprintf("Keep the GPU fed: that could save up to %.0f%%.", b.idle))
	}
	return d
}

func (r *Rank) evidence() (lines []string) {
	say := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	b, l := r.budget, r.Launches
	switch r.Diagnosis {
	case LaunchBound, HostBound, Stalled:
		if l.Call != nil && l.Kernel != nil {
			say("The host is inside launch calls for %.0f%% of the time: %s, of %s each, for kernels of %s (medians).",
				l.HostPct, units.Count(l.Calls, "call"), units.FormatMicros(l.Call.MedianUS), units.FormatMicros(l.Kernel.MedianUS))
		}
		if l.Calls > 2 && l.Call.MaxUS > l.Call.MeanUS*float64(l.Calls)/2 {
			say("One call of %s is most of that: a kernel's first launch loads its code, so warm up before tracing.", units.FormatMicros(l.Call.MaxUS))
		}
		say("Of the idle time, %.0f%% is waiting for the host, %.0f%% is short gaps between kernels, and %.0f%% is longer gaps with work queued.",
			percent(b.hostWait, b.idle), percent(b.kernelWait, b.idle), percent(b.stalled, b.idle))
	case CommunicationBound:
		if r.OverlapPct != nil {
			say("Compute overlaps %.0f%% of the communication.", *r.OverlapPct)
		}
	case MemoryBound:
		if len(r.Copies) > 0 && r.Copies[0].GBps > 0 {
			say("The most time goes to %s: %s at %.3g GB/s.", Abbreviate(r.Copies[0].Name), units.FormatSize(r.Copies[0].Bytes), r.Copies[0].GBps)
		}
	case ComputeBound:
		if at := slices.IndexFunc(r.TopKernels, func(k Kernel) bool { return k.Type == Compute.String() }); at >= 0 {
			k := r.TopKernels[at]
			say("The top kernel is %.0f%% of the GPU's work, at %s a run: %s", k.Pct, units.FormatMicros(k.MeanUS), Abbreviate(k.Name))
		}
	}
	return lines
}

func explain(kind Kind) (summary string, advice []string) {
	switch kind {
	case LaunchBound:
		return "The kernels are so short that launching them sets the pace.", []string{
			"Launch less: capture the step in a CUDA graph, fuse kernels, or use a larger batch.",
			"Under an interposer, `gorun trace diff` against a run without it shows what it adds to each launch.",
		}
	case CommunicationBound:
		return "The GPU spends more time in collectives alone than on anything else.", []string{
			"Overlap collectives with compute, or send fewer and larger messages.",
			"Run `gorun collectives` and `gorun fit` to see whether latency or bandwidth limits these sizes.",
		}
	case MemoryBound:
		return "The GPU spends more time on copies and memsets alone than on anything else.", []string{
			"Keep data on the GPU, copy from pinned memory, and copy on a second stream beside compute.",
		}
	case HostBound:
		return "The GPU is mostly idle, waiting for the host to give it work.", []string{
			"Look at what the host does between launches: loading data, Python, or synchronising too often.",
		}
	case Stalled:
		return "The GPU is mostly idle although work is queued.", []string{
			"Look for other processes on the GPU, a compute limit, or streams that wait on events.",
		}
	}
	return "The GPU is kept busy with kernels, so they set the pace.", []string{
		"Speed up the top kernels: lower precision, better shapes, or Nsight Compute to see what limits them.",
	}
}

func diagnoseStragglers(ranks []*Rank, late []Lateness) Diagnosis {
	const mostListed = 8
	d := Diagnosis{Kind: Waiting}
	var named []int
	for i, l := range late {
		if named = append(named, l.Rank); i < mostListed {
			d.Evidence = append(d.Evidence, fmt.Sprintf("Rank %d arrives %s after its peers, which is %.0f%% of its step, in %d of %s.",
				l.Rank, units.FormatMicros(l.LateUS), l.StepPct, l.LateSteps, units.Count(l.Steps, "step")))
		}
	}
	who := rendezvous.NameRanks(named)
	d.Summary = "The job waits for " + who + "."
	d.Advice = []string{
		"Look at the input, the share of the work, the CPU and the GPU clock of " + who + ".",
		fmt.Sprintf("Give `gorun trace diff` a peer's file and %s to see where the time goes.", ranks[slices.IndexFunc(ranks, func(r *Rank) bool { return r.Rank == named[0] })].File),
	}
	return d
}
