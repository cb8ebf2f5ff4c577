package trace

import (
	"fmt"

	"github.com/gorun/gorun/units"
)

// Rank is the analysis of one file.
type Rank struct {
	Rank int    `json:"rank"`
	File string `json:"file"`
	// Steps counts the whole steps analysed, and StepUS is their mean.
	Steps  int     `json:"steps"`
	StepUS float64 `json:"step_us,omitempty"`

	Temporal

	// Host is set for a trace with no GPU events, in which the GPU's figures are all zero.
	Host *HostTime `json:"host,omitempty"`

	KernelTypes   []KernelType `json:"kernel_types"`
	TopKernels    []Kernel     `json:"top_kernels"`
	Idle          []Idle       `json:"idle"`
	Launches      Launches     `json:"launches"`
	Copies        []Copy       `json:"copies"`
	DroppedEvents int64        `json:"dropped_events,omitempty"`
	// Diagnosis is the kind that this rank would get alone.
	Diagnosis Kind `json:"diagnosis"`

	// Overview and CloseUp are filled in if [Options.Timeline] is set.
	Overview Timeline `json:"-"`
	CloseUp  Timeline `json:"-"`

	worldSize   int
	hasRank     bool
	gorun       *gorunHeader
	hasGPU      bool
	isPredicted bool
	// elapsed is the time of the steps or, without any, of the whole trace.
	elapsed  int64
	totals   totals
	shares   timeShares
	arrivals map[string]arrival // by the step's name
	warnings []string
}

// analyseRank reduces a recording to its figures. It sorts and trims the recording on the way.
func analyseRank(file string, r *recording, options Options) *Rank {
	rank := &Rank{Rank: r.rank, File: file, worldSize: r.worldSize, hasRank: r.hasRank, gorun: r.gorun}

	r.sortSteps()
	r.sortGPUEvents()
	r.joinLaunches()

	isCapped := r.trimToEventCap()

	// gorun's last step is as good as the others, and finding stragglers needs every step that it can get.
	if r.gorun != nil {
		rank.arrivals = r.arrivals()
	}

	if !isCapped && !options.KeepLastStep {
		r.dropLastStep()
	}

	if r.gorun == nil {
		rank.arrivals = r.arrivals()
	}

	nested := r.nest()

	rank.measureSteps(r)
	rank.totals = r.totals(nested)
	rank.hasGPU = r.hasGPUWork()

	if rank.hasGPU {
		rank.measureGPU(r, nested, options)
	} else {
		rank.measureHost(r, nested, options)
	}

	rank.isPredicted = r.isPredicted
	rank.warnOfFlaws(r)

	return rank
}

func (r *Rank) measureSteps(from *recording) {
	if len(from.steps) == 0 {
		r.elapsed = from.extent().length()

		return
	}

	for _, s := range from.steps {
		r.elapsed += s.length()

		if !s.isPartial {
			r.Steps++
		}
	}

	if r.Steps > 0 {
		r.StepUS = micros(r.elapsed / int64(r.Steps))
	}
}

func (r *Rank) measureGPU(from *recording, nested []nesting, options Options) {
	busy := from.activity()
	exclusive := busy.exclusiveTimes()

	// gorun's steps begin and end with an idle GPU, so all of their time counts.
	// PyTorch's may begin with the GPU busy on work that is not in the trace.
	window := busy.extent
	if from.gorun != nil && len(from.steps) > 0 {
		window = window.hull(from.steps[0].span).hull(from.steps[len(from.steps)-1].span)
	}

	streams, deviceGaps := from.idle(options.RoundUS)

	r.Temporal = busy.temporal()
	r.KernelTypes = exclusive.kernelTypes()
	r.TopKernels = r.totals.topKernels(options.Top)
	r.Idle = streams
	r.Launches = from.launches(nested, window)
	r.Copies = from.copies()
	r.shares = newTimeShares(window, busy, exclusive, deviceGaps)
	r.Diagnosis = findBottleneck(r.shares, r.Launches)

	if options.Timeline {
		r.Overview = from.timeline(nested, window)
		r.CloseUp = from.timeline(nested, from.closeUpWindow())
	}
}

func (r *Rank) warn(format string, args ...any) {
	r.warnings = append(r.warnings, r.File+": "+fmt.Sprintf(format, args...))
}

func (r *Rank) warnOfFlaws(from *recording) {
	if from.isPredicted {
		r.warn("it is a prediction: its collectives took their time from a model, and its other ranks did not exist")
	}

	if repaired := from.repairs; repaired.count > 0 {
		r.warn("it is not valid JSON: read past unescaped quotes in %s, the first at byte %d; "+
			"PyTorch's profiler writes names as they are, so leave quotes out of them for other tools",
			units.Count(repaired.count, "record"), repaired.firstOffset)
	}

	if !r.hasGPU && r.Launches.Calls > 0 {
		r.warn("it has launch calls but no kernels, so the figures are the host's alone; " +
			"record on a GPU with CUPTI (in PyTorch, with ProfilerActivity.CUDA)")
	}

	if from.badTimes > 0 {
		r.warn("left out %s whose time is missing, negative or over a week", units.Count(from.badTimes, "event"))
	}

	if r.hasGPU && r.Idle[0].Device != r.Idle[len(r.Idle)-1].Device {
		r.warn("the process used several GPUs, which count as one here: it is idle only while all are")
	}

	if from.gorun != nil && from.gorun.DroppedEvents > 0 {
		r.DroppedEvents = from.gorun.DroppedEvents
		r.warn("the recorder reached its cap and dropped %d later events, so the figures cover only %s",
			r.DroppedEvents, r.describeRecordedPart())
	}
}

func (r *Rank) describeRecordedPart() string {
	if r.Steps == 0 {
		return "the first " + units.FormatMicros(micros(r.elapsed)) + " of its first step"
	}

	return "its first " + units.Count(r.Steps, "whole step")
}
