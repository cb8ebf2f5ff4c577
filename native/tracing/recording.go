package tracing

import (
	"cmp"
	"slices"

	"github.com/gorun/gorun/native/cuda"
)

// kind has the values of activity.h's activity_kind.
type kind int

const (
	span kind = iota
	driverCall
	runtimeCall
	kernel
	memoryCopy
	memoryFill
)

// event is activity.h's activity, which explains the fields.
type event struct {
	kind           kind
	name           string
	start, end     int64
	bytes          uint64
	correlation    uint32
	streamOrThread uint32
}

func (e event) isCall() bool {
	return e.kind == driverCall || e.kind == runtimeCall
}

func (e event) isDeviceWork() bool {
	return e.kind == kernel || e.kind == memoryCopy || e.kind == memoryFill
}

// interval is a stretch of the wall clock, in nanoseconds.
type interval struct {
	start, end int64
}

// Recording is one rank's recorded steps.
type Recording struct {
	// Dropped counts the events that there was no room for.
	Dropped int

	device cuda.Device
	steps  []interval
	events []event
}

// keepEarliest sorts the events by when the host issued them, and keeps at most limit of them. It
// cuts just before a span, so that no call loses its span or its kernel, which would look like idle time.
func (r *Recording) keepEarliest(limit int) {
	issuedAt := r.issueTimes()
	slices.SortStableFunc(r.events, func(a, b event) int {
		return cmp.Or(cmp.Compare(issuedAt(a), issuedAt(b)), cmp.Compare(a.kind, b.kind))
	})
	if len(r.events) <= limit {
		return
	}

	kept := limit
	for kept > 0 && r.events[kept].kind != span {
		kept--
	}
	if kept == 0 {
		kept = limit // the kernels of a single graph launch may be more than the limit
	}

	r.endStepsAt(issuedAt(r.events[kept]))
	r.Dropped += len(r.events) - kept
	r.events = r.events[:kept]
}

// issueTimes returns a function that says when the host issued an event. For device work, that is
// the start of the call that launched it.
func (r *Recording) issueTimes() func(event) int64 {
	callStarts := map[uint32]int64{} // by correlation
	for _, e := range r.events {
		if e.isCall() {
			callStarts[e.correlation] = e.start
		}
	}

	return func(e event) int64 {
		if start, known := callStarts[e.correlation]; known && e.isDeviceWork() {
			return start
		}

		return e.start
	}
}

// endStepsAt drops the steps that start at or after this time, and shortens the one that contains it.
func (r *Recording) endStepsAt(cut int64) {
	r.steps = slices.DeleteFunc(r.steps, func(step interval) bool { return step.start >= cut })
	for i := range r.steps {
		r.steps[i].end = min(r.steps[i].end, cut)
	}
}
