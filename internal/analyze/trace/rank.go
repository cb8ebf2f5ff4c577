package trace

import (
	"fmt"
	"slices"

	"github.com/gorun/gorun/units"
)

// Rank is what one file says.
type Rank struct {
	Rank int    `json:"rank"`
	File string `json:"file"`
	// Steps counts the whole steps analysed, and StepUS is their mean.
	Steps  int     `json:"steps"`
	StepUS float64 `json:"step_us,omitempty"`
	Temporal
	KernelTypes   []KernelType `json:"kernel_types"`
	TopKernels    []Kernel     `json:"top_kernels"`
	Idle          []Idle       `json:"idle"`
	Launches      Launches     `json:"launches"`
	Copies        []Copy       `json:"copies"`
	DroppedEvents int64        `json:"dropped_events,omitempty"`
	// Diagnosis is the kind that this rank would get alone.
	Diagnosis Kind `json:"diagnosis"`

	// Overview and CloseUp are there if [Options.Timeline] asked for them.
	Overview, CloseUp Timeline `json:"-"`

	worldSize int
	hasRank   bool
	own       *ownHeader
	hasGPU    bool
	// elapsed is the time of the steps, or without any, of the trace.
	elapsed  int64
	totals   totals
	budget   budget
	arrivals map[string]arrival
	warnings []string
}

func (r *Rank) warn(format string, args ...any) {
	r.warnings = append(r.warnings, r.File+": "+fmt.Sprintf(format, args...))
}

// reduce analyses a recording, and uses it up.
func reduce(file string, r *recording, options Options) *Rank {
	rank := &Rank{Rank: r.rank, File: file, worldSize: r.worldSize, hasRank: r.hasRank, own: r.own}
	r.order()
	capped := r.endAtCap()
	if r.own != nil { // our last step is as good as the others, and a few steps are little evidence
		rank.arrivals = r.arrivals()
	}
	if !capped && !options.KeepLastStep {
		r.dropLastStep()
	}
	if r.own == nil {
		rank.arrivals = r.arrivals()
	}
	for _, s := range r.steps {
		if rank.elapsed += s.length(); !s.partial {
			rank.Steps++
		}
	}
	if rank.Steps > 0 {
		rank.StepUS = micros(rank.elapsed / int64(rank.Steps))
	} else if len(r.steps) == 0 {
		rank.elapsed = r.extent().length()
	}
	nested := r.nest()
	rank.totals = r.totals(nested)
	if rank.hasGPU = slices.ContainsFunc(r.gpu, func(e gpuEvent) bool { return e.isWork }); rank.hasGPU {
		rank.describeGPU(r, nested, options)
	} else {
		rank.Launches = r.launches(nested, r.extent())
	}
	rank.noteFlaws(r)
	return rank
}

// extent covers every event.
func (r *recording) extent() (all span) {
	found := false
	cover := func(s span) {
		if !found {
			all, found = s, true
		}
		all = all.hull(s)
	}
	for _, s := range r.steps {
		cover(s.span)
	}
	for _, e := range r.host {
		cover(e.span)
	}
	for i := range r.gpu {
		cover(r.gpu[i].span)
	}
	return all
}

func (r *Rank) describeGPU(from *recording, nested []nesting, options Options) {
	occupied := from.occupancy()
	combinations := occupied.combinations()
	// Our steps begin and end with nothing in flight. PyTorch's may begin with the GPU busy on work that is not in the trace.
	window := occupied.extent
	if from.own != nil && len(from.steps) > 0 {
		window = window.hull(from.steps[0].span).hull(from.steps[len(from.steps)-1].span)
	}
	var deviceGaps gaps
	r.Temporal, r.KernelTypes, r.TopKernels = occupied.temporal(), kernelTypes(combinations), r.totals.topKernels(options.Top)
	r.Idle, deviceGaps = from.idle(options.RoundUS)
	r.Launches, r.Copies = from.launches(nested, window), from.copies()
	r.budget = newBudget(from, window, &occupied, combinations, deviceGaps, r.Launches)
	r.Diagnosis = r.budget.kind()
	if options.Timeline {
		r.Overview, r.CloseUp = from.timeline(nested, window), from.timeline(nested, from.closeUp())
	}
}

func (r *Rank) noteFlaws(from *recording) {
	if from.unusable > 0 {
		r.warn("left out %s whose time is missing, negative or over a week", units.Count(from.unusable, "event"))
	}
	if r.hasGPU && r.Idle[0].Device != r.Idle[len(r.Idle)-1].Device {
		r.warn("the process used several GPUs, which count as one here: it is idle only while all are")
	}
	if from.own == nil || from.own.DroppedEvents <= 0 {
		return
	}
	r.DroppedEvents = from.own.DroppedEvents
	extent := "only its first " + units.Count(r.Steps, "whole step")
	if r.Steps == 0 {
		extent = "only the first " + units.FormatMicros(micros(r.elapsed)) + " of its first step"
	}
	r.warn("the recorder reached its cap and dropped %d later events, so the figures cover %s", r.DroppedEvents, extent)
}
