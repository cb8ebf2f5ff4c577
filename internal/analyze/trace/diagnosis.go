package trace

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gorun/gorun/rendezvous"
	"github.com/gorun/gorun/units"
)

// Diagnosis says in plain words what limits the job.
type Diagnosis struct {
	Kind     Kind     `json:"kind"`
	Summary  string   `json:"summary"`
	Evidence []string `json:"evidence"`
	Advice   []string `json:"advice"`
}

func (d *Diagnosis) addEvidence(format string, args ...any) {
	d.Evidence = append(d.Evidence, fmt.Sprintf(format, args...))
}

func (d *Diagnosis) addAdvice(format string, args ...any) {
	d.Advice = append(d.Advice, fmt.Sprintf(format, args...))
}

// diagnose blames the stragglers if there are any, and otherwise the commonest bottleneck among the ranks.
func diagnose(ranks []*Rank, stragglers []Lateness) Diagnosis {
	// A share of the time from this up is worth advice, even if it is not the bottleneck.
	const notablePct = 20

	if len(stragglers) > 0 {
		return diagnoseStragglers(ranks, stragglers)
	}

	r, alike := typicalRank(ranks)
	if r.Host != nil {
		return diagnoseHost(r)
	}

	s := r.shares

	d := explain(r.Diagnosis)
	d.addEvidence("The GPU computes for %.0f%% of the time, only communicates for %.0f%%, only copies for %.0f%% "+
		"and is idle for %.0f%%.", s.compute, s.communication, s.copies, s.idle)

	switch d.Kind {
	case CommunicationBound:
		d.addOverlapEvidence(r)
	case MemoryBound:
		d.addCopyEvidence(r)
	case ComputeBound:
		d.addKernelEvidence(r)
	default:
		d.addIdleEvidence(r)
	}

	if len(ranks) > 1 {
		d.addEvidence("These are rank %d's figures; %d of the %d ranks are %s.", r.Rank, alike, len(ranks), d.Kind)
	}

	if d.Kind != CommunicationBound && s.communication >= notablePct {
		d.addAdvice("Overlap more communication with compute: that could save up to %.0f%%.", s.communication)
	}

	if d.Kind == ComputeBound && s.idle >= notablePct {
		d.addAdvice("Keep the GPU fed: that could save up to %.0f%%.", s.idle)
	}

	return d
}

// typicalRank returns the first rank of the commonest kind, and how many ranks have that kind.
func typicalRank(ranks []*Rank) (*Rank, int) {
	counts := map[Kind]int{}
	for _, r := range ranks {
		counts[r.Diagnosis]++
	}

	typical := slices.MaxFunc(ranks, func(a, b *Rank) int {
		return cmp.Compare(counts[a.Diagnosis], counts[b.Diagnosis])
	})

	return typical, counts[typical.Diagnosis]
}

// explain returns the summary and the standing advice for a bottleneck.
func explain(kind Kind) Diagnosis {
	d := Diagnosis{Kind: kind}

	switch kind {
	case LaunchBound:
		d.Summary = "The kernels are so short that launching them sets the pace."
		d.addAdvice("Launch less: capture the step in a CUDA graph, fuse kernels, or use a larger batch.")
		d.addAdvice("Under an interposer, `gorun trace diff` against a run without it " +
			"shows what it adds to each launch.")
	case CommunicationBound:
		d.Summary = "The GPU spends more time in collectives alone than on anything else."
		d.addAdvice("Overlap collectives with compute, or send fewer and larger messages.")
		d.addAdvice("Run `gorun collectives` and `gorun fit` to see whether latency or bandwidth limits these sizes.")
	case MemoryBound:
		d.Summary = "The GPU spends more time on copies and memsets alone than on anything else."
		d.addAdvice("Keep data on the GPU, copy from pinned memory, and copy on a second stream beside compute.")
	case HostBound:
		d.Summary = "The GPU is mostly idle, waiting for the host to give it work."
		d.addAdvice("Look at what the host does between launches: loading data, Python, or synchronising too often.")
	case Stalled:
		d.Summary = "The GPU is mostly idle although work is queued."
		d.addAdvice("Look for other processes on the GPU, a compute limit, or streams that wait on events.")
	default:
		d.Summary = "The GPU is kept busy with kernels, so they set the pace."
		d.addAdvice("Speed up the top kernels: lower precision, better shapes, " +
			"or Nsight Compute to see what limits them.")
	}

	return d
}

func (d *Diagnosis) addOverlapEvidence(r *Rank) {
	if r.OverlapPct != nil {
		d.addEvidence("Compute overlaps %.0f%% of the communication.", *r.OverlapPct)
	}
}

func (d *Diagnosis) addCopyEvidence(r *Rank) {
	if len(r.Copies) == 0 || r.Copies[0].GBps <= 0 {
		return
	}

	top := r.Copies[0]
	d.addEvidence("The most time goes to %s: %s at %.3g GB/s.",
		Abbreviate(top.Name), units.FormatSize(top.Bytes), top.GBps)
}

func (d *Diagnosis) addKernelEvidence(r *Rank) {
	for _, k := range r.TopKernels {
		if k.Type == Compute.String() {
			d.addEvidence("The top kernel is %.0f%% of the GPU's work, at %s a run: %s",
				k.Pct, units.FormatMicros(k.MeanUS), Abbreviate(k.Name))

			return
		}
	}
}

func (d *Diagnosis) addIdleEvidence(r *Rank) {
	l := r.Launches
	if l.Call != nil && l.Kernel != nil {
		d.addEvidence("The host is inside launch calls for %.0f%% of the time: "+
			"%s, of %s each, for kernels of %s (medians).",
			l.HostPct, units.Count(l.Calls, "call"),
			units.FormatMicros(l.Call.MedianUS), units.FormatMicros(l.Kernel.MedianUS))
	}

	if oneCallDominates := l.Calls > 2 && l.Call.MaxUS > l.Call.MeanUS*float64(l.Calls)/2; oneCallDominates {
		d.addEvidence("One call of %s is most of that: a kernel's first launch loads its code, "+
			"so warm up before tracing.", units.FormatMicros(l.Call.MaxUS))
	}

	s := r.shares
	d.addEvidence("Of the idle time, %.0f%% is waiting for the host, %.0f%% is short gaps between kernels, "+
		"and %.0f%% is longer gaps with work queued.",
		percent(s.hostWait, s.idle), percent(s.kernelWait, s.idle), percent(s.stalled, s.idle))
}

func diagnoseStragglers(ranks []*Rank, stragglers []Lateness) Diagnosis {
	const maxListed = 8

	names := rendezvous.NameRanks(ranksOf(stragglers))
	d := Diagnosis{Kind: Waiting, Summary: "The job waits for " + names + "."}

	for _, late := range stragglers[:min(len(stragglers), maxListed)] {
		d.addEvidence("Rank %d arrives %s after its peers, which is %.0f%% of its step, in %d of %s.",
			late.Rank, units.FormatMicros(late.LateUS), late.StepPct, late.LateSteps, units.Count(late.Steps, "step"))
	}

	first := slices.IndexFunc(ranks, func(r *Rank) bool { return r.Rank == stragglers[0].Rank })

	processor := "the CPU and the GPU clock"
	if ranks[first].Host != nil {
		processor = "and the CPU"
	}

	d.addAdvice("Look at the input, the share of the work, %s of %s.", processor, names)
	d.addAdvice("Give `gorun trace diff` a peer's file and %s to see where the time goes.", ranks[first].File)

	return d
}
