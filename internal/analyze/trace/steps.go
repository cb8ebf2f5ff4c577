package trace

import (
	"math"
	"slices"
)

// order sorts the steps and the GPU's events, and joins each of those to the call that launched it.
func (r *recording) order() {
	slices.SortFunc(r.steps, func(a, b step) int { return a.compare(b.span) })
	// A step marked twice counts once, and no time counts in two steps.
	r.steps = slices.CompactFunc(r.steps, func(a, b step) bool { return a.name == b.name && max(a.start, b.start) < min(a.end, b.end) })
	for i := 1; i < len(r.steps); i++ {
		r.steps[i-1].end = min(r.steps[i-1].end, r.steps[i].start)
	}
	slices.SortFunc(r.gpu, func(a, b gpuEvent) int { return a.compare(b.span) })
	callOf := make(map[int64]int32, len(r.gpu))
	for i := range r.gpu {
		callOf[r.gpu[i].correlation] = -1
	}
	delete(callOf, -1)
	for i, e := range r.host {
		// A runtime call and the driver call inside it share a correlation id: the outer one is the launch.
		if found, wanted := callOf[e.correlation]; wanted && (found < 0 || e.start < r.host[found].start) {
			callOf[e.correlation] = int32(i)
		}
	}
	for i := range r.gpu {
		if call, known := callOf[r.gpu[i].correlation]; known && call >= 0 {
			r.gpu[i].launch, r.gpu[i].launched = r.host[call].span, true
		}
	}
}

// position returns the time by which a host event is placed among the others. In our own traces
// CUPTI's clock may be a little off ours, so a driver call goes where its middle is.
func (r *recording) position(s span, inDriver bool) int64 {
	if inDriver && r.own != nil {
		return s.start + s.length()/2
	}
	return s.start
}

// askedAt returns when the host asked for the event, as near as is known.
func (r *recording) askedAt(e *gpuEvent) int64 {
	if e.launched {
		return r.position(e.launch, true)
	}
	return e.start
}

// keepBefore drops what the host began, or asked the GPU for, at the limit or later.
func (r *recording) keepBefore(limit int64) {
	r.steps = slices.DeleteFunc(r.steps, func(s step) bool { return s.start >= limit })
	r.host = slices.DeleteFunc(r.host, func(e hostEvent) bool { return r.position(e.span, e.inDriver) >= limit })
	r.gpu = slices.DeleteFunc(r.gpu, func(e gpuEvent) bool { return r.askedAt(&e) >= limit })
}

// dropLastStep leaves out the step in which PyTorch's profiler stops, as HTA does.
func (r *recording) dropLastStep() {
	if len(r.steps) < 2 {
		return
	}
	if r.own == nil { // these were launched before the first step, or after the last
		r.gpu = slices.DeleteFunc(r.gpu, func(e gpuEvent) bool { return e.correlation >= 0 && !e.launched })
	}
	r.keepBefore(r.steps[len(r.steps)-1].start)
}

// endAtCap trims a recording that reached its cap on events to the time for which it has every kind of event:
// to its whole steps, or to a part of the first. It reports whether a step was cut.
func (r *recording) endAtCap() bool {
	if r.own == nil || r.own.DroppedEvents <= 0 || len(r.steps) == 0 {
		return false
	}
	const never = math.MinInt64
	lastOwn, lastInDriver, lastOnGPU := int64(never), int64(never), int64(never)
	for _, e := range r.host {
		if e.inDriver {
			lastInDriver = max(lastInDriver, e.end)
		} else if r.names[e.name].isOwnCall {
			lastOwn = max(lastOwn, e.end)
		}
	}
	for i := range r.gpu {
		lastOnGPU = max(lastOnGPU, r.gpu[i].end)
	}
	ends := slices.DeleteFunc([]int64{lastOwn, lastInDriver, lastOnGPU}, func(end int64) bool { return end == never })
	if len(ends) == 0 {
		return false
	}
	limit := slices.Min(ends)
	// The recorder may have ended the last step with its last event, so that one is never taken for whole.
	cut := slices.IndexFunc(r.steps, func(s step) bool { return s.end >= limit })
	if cut < 0 {
		r.keepBefore(r.steps[len(r.steps)-1].end)
	} else if cut > 0 {
		r.keepBefore(r.steps[cut].start)
	} else {
		r.steps[0].end, r.steps[0].partial = limit, true
		r.keepBefore(limit)
	}
	return true
}

// stepAt returns the index of the last step that starts by the time, or -1.
func (r *recording) stepAt(time int64) int {
	after, _ := slices.BinarySearchFunc(r.steps, time, func(s step, time int64) int {
		if s.start <= time {
			return -1
		}
		return 1
	})
	return after - 1
}
