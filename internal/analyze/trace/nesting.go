package trace

import (
	"cmp"
	"slices"
)

// nesting is where a host event stands in the call tree of its thread.
type nesting struct {
	// selfTime is the event's time less its children's.
	selfTime int64
	// call names the outermost CUDA or NCCL call that the event is, or is inside. It is nil outside any.
	// What an interposer or the runtime does within a call is part of the cost of that call.
	call            *eventName
	isRoot          bool
	isOutermostCall bool
}

func (n nesting) place() Place {
	if n.call == nil {
		return HostCode
	}

	return n.call.callPlace
}

// nest sorts the host's events, and returns the nesting of each, at the same index.
func (r *recording) nest() []nesting {
	slices.SortFunc(r.host, r.compareParentsFirst)

	nested := make([]nesting, len(r.host))

	var stack []int // the ancestors of the current event

	for i := range r.host {
		e := &r.host[i]
		for len(stack) > 0 && !r.host[stack[len(stack)-1]].encloses(e) {
			stack = stack[:len(stack)-1]
		}

		n := &nested[i]
		n.selfTime = e.length()
		n.isRoot = len(stack) == 0

		if !n.isRoot {
			parent := &nested[stack[len(stack)-1]]
			parent.selfTime -= e.length()
			n.call = parent.call
		}

		if n.call == nil && r.isCall(e) {
			n.call = &r.names[e.name]
			n.isOutermostCall = true
		}

		stack = append(stack, i)
	}

	return nested
}

// encloses reports whether a later event is nested in this one. Comparing with its middle allows for clock skew.
func (e *hostEvent) encloses(later *hostEvent) bool {
	return e.thread == later.thread && e.end > later.middle()
}

// compareParentsFirst orders events by thread and time, and puts each before those that it encloses.
func (r *recording) compareParentsFirst(a, b hostEvent) int {
	timeA := r.orderTime(a.span, a.inDriver)
	timeB := r.orderTime(b.span, b.inDriver)

	switch {
	case a.thread != b.thread:
		return cmp.Compare(a.thread, b.thread)
	case timeA != timeB:
		return cmp.Compare(timeA, timeB)
	case a.end != b.end || a.inDriver == b.inDriver:
		return cmp.Compare(b.end, a.end)
	case a.inDriver:
		return 1
	default:
		return -1
	}
}
