package trace

import "slices"

// recording is the events of one rank's file. They refer to names, threads and streams by index.
type recording struct {
	rank      int
	hasRank   bool
	worldSize int
	// baseTime is the nanosecond from which the events' times count.
	baseTime int64
	// gorun is nil unless gorun wrote the file.
	gorun *gorunHeader
	// isPredicted marks a trace from `gorun predict`, whose other ranks never existed.
	isPredicted bool

	names   []eventName
	streams []streamID
	host    []hostEvent
	gpu     []gpuEvent
	steps   []step

	// badTimes counts the events left out for a time that cannot be true.
	badTimes int
	repairs  repairs
}

// gorunHeader is the "gorun" object of a file.
type gorunHeader struct {
	Device        string `json:"device"`
	DroppedEvents int64  `json:"dropped_events"`
	RanksPerGPU   int    `json:"ranks_per_gpu"`
}

type streamID struct {
	device int64
	stream int64
}

// noCorrelation is the correlation id of an event that has none.
const noCorrelation = -1

// hostEvent is an operator, an annotation or a call on a CPU thread.
type hostEvent struct {
	span

	correlation int64 // shared by a launch call and its GPU events
	name        int32
	thread      int32
	// inDriver marks a call of the CUDA runtime or driver, as the profiler timed it.
	inDriver   bool
	isOperator bool
}

// gpuEvent is a kernel, a copy, a memset or a synchronisation marker on a stream.
type gpuEvent struct {
	span

	launch      span // of the call that launched it, if hasLaunch
	correlation int64
	bytes       int64
	name        int32
	stream      int32
	class       Class
	hasLaunch   bool
	isWork      bool // false for a marker
}

// step is a ProfilerStep annotation.
type step struct {
	span

	name   int32
	thread int32
	// isPartial says that the recording stopped inside the step, and its span ends there.
	isPartial bool
}

func (r *recording) eventCount() int {
	return len(r.host) + len(r.gpu) + len(r.steps)
}

func (r *recording) hasGPUWork() bool {
	return slices.ContainsFunc(r.gpu, func(e gpuEvent) bool { return e.isWork })
}

// isCall reports whether an event is a call of CUDA, NCCL or gloo, as timed by the profiler or by gorun.
func (r *recording) isCall(e *hostEvent) bool {
	name := &r.names[e.name]

	return e.inDriver || name.isGorunCall || name.isHostCollective
}

// extent returns the span that covers every event.
func (r *recording) extent() span {
	var (
		all   span
		found bool
	)

	cover := func(s span) {
		if !found {
			all = s
			found = true
		}

		all = all.hull(s)
	}

	for i := range r.steps {
		cover(r.steps[i].span)
	}

	for i := range r.host {
		cover(r.host[i].span)
	}

	for i := range r.gpu {
		cover(r.gpu[i].span)
	}

	return all
}
