package trace

import (
	"math"
	"slices"
	"sort"
)

// sortSteps orders the steps. A step that is marked twice counts once, and no time counts in two steps.
func (r *recording) sortSteps() {
	slices.SortFunc(r.steps, func(a, b step) int { return a.compare(b.span) })

	r.steps = slices.CompactFunc(r.steps, func(a, b step) bool {
		return a.name == b.name && a.intersect(b.span).length() > 0
	})

	for i := 1; i < len(r.steps); i++ {
		r.steps[i-1].end = min(r.steps[i-1].end, r.steps[i].start)
	}
}

func (r *recording) sortGPUEvents() {
	slices.SortFunc(r.gpu, func(a, b gpuEvent) int { return a.compare(b.span) })
}

// joinLaunches gives each GPU event the span of the call that has its correlation id.
func (r *recording) joinLaunches() {
	const noCall = -1

	callOf := make(map[int64]int32, len(r.gpu))
	for i := range r.gpu {
		callOf[r.gpu[i].correlation] = noCall
	}

	delete(callOf, noCorrelation)

	// A runtime call and the driver call inside it share an id. The outer one is the launch.
	for i, e := range r.host {
		earlier, isWanted := callOf[e.correlation]
		if isWanted && (earlier == noCall || e.start < r.host[earlier].start) {
			callOf[e.correlation] = int32(i)
		}
	}

	for i := range r.gpu {
		e := &r.gpu[i]
		if call, found := callOf[e.correlation]; found && call != noCall {
			e.launch = r.host[call].span
			e.hasLaunch = true
		}
	}
}

// orderTime returns the time by which a host event is placed among the others. In gorun's traces, CUPTI's clock
// may be a little off gorun's, so a driver call is placed by its middle.
func (r *recording) orderTime(s span, inDriver bool) int64 {
	if inDriver && r.gorun != nil {
		return s.middle()
	}

	return s.start
}

// launchTime returns when the host launched an event, or its start if that is not known.
func (r *recording) launchTime(e *gpuEvent) int64 {
	if e.hasLaunch {
		return r.orderTime(e.launch, true)
	}

	return e.start
}

// stepAt returns the index of the step that contains a time, or false if none does.
func (r *recording) stepAt(time int64) (int, bool) {
	last := sort.Search(len(r.steps), func(i int) bool { return r.steps[i].start > time }) - 1

	return last, last >= 0 && time <= r.steps[last].end
}

// keepBefore drops what the host began or launched at the limit or later.
func (r *recording) keepBefore(limit int64) {
	r.steps = slices.DeleteFunc(r.steps, func(s step) bool { return s.start >= limit })
	r.host = slices.DeleteFunc(r.host, func(e hostEvent) bool { return r.orderTime(e.span, e.inDriver) >= limit })
	r.gpu = slices.DeleteFunc(r.gpu, func(e gpuEvent) bool { return r.launchTime(&e) >= limit })
}

// dropLastStep leaves out the step in which PyTorch's profiler stops, as HTA does.
func (r *recording) dropLastStep() {
	if len(r.steps) < 2 {
		return
	}

	if r.gorun == nil {
		// These were launched before the first step, or after the last.
		r.gpu = slices.DeleteFunc(r.gpu, func(e gpuEvent) bool {
			return e.correlation != noCorrelation && !e.hasLaunch
		})
	}

	r.keepBefore(r.steps[len(r.steps)-1].start)
}

// trimToEventCap shortens a recording that reached its cap on events to the time for which it has every kind of
// event: to its whole steps, or else to a part of the first. It reports whether the recording was such a one.
func (r *recording) trimToEventCap() bool {
	if r.gorun == nil || r.gorun.DroppedEvents <= 0 || len(r.steps) == 0 {
		return false
	}

	limit, found := r.completeUntil()
	if !found {
		return false
	}

	// The recorder may have ended a step at its last event, so a step that ends at the limit is not whole.
	firstCut := slices.IndexFunc(r.steps, func(s step) bool { return s.end >= limit })

	switch {
	case firstCut < 0:
		r.keepBefore(r.steps[len(r.steps)-1].end)
	case firstCut > 0:
		r.keepBefore(r.steps[firstCut].start)
	default:
		r.steps[0].end = limit
		r.steps[0].isPartial = true
		r.keepBefore(limit)
	}

	return true
}

// completeUntil returns the earliest time at which one kind of event stops: gorun's calls, the driver's calls or
// the GPU's events. It returns false if there is none of any kind.
func (r *recording) completeUntil() (int64, bool) {
	const never int64 = math.MinInt64

	lastGorunCall, lastDriverCall, lastOnGPU := never, never, never

	for _, e := range r.host {
		switch {
		case e.inDriver:
			lastDriverCall = max(lastDriverCall, e.end)
		case r.names[e.name].isGorunCall:
			lastGorunCall = max(lastGorunCall, e.end)
		}
	}

	for i := range r.gpu {
		lastOnGPU = max(lastOnGPU, r.gpu[i].end)
	}

	ends := []int64{lastGorunCall, lastDriverCall, lastOnGPU}

	ends = slices.DeleteFunc(ends, func(end int64) bool { return end == never })
	if len(ends) == 0 {
		return 0, false
	}

	return slices.Min(ends), true
}
