package trace

import (
	"cmp"
	"slices"
)

// nesting is where a host event stands among the others of its thread.
type nesting struct {
	self int64
	// call is the name of the outermost call that it is, or is inside; or nil. What an interposer or the
	// runtime does within a call is part of the cost of that call.
	call            *name
	isRoot          bool
	isOutermostCall bool
}

func (n nesting) place() Place {
	if n.call == nil {
		return HostCode
	}
	return n.call.callPlace
}

// nest sorts the host's events, each thread's outermost first, and returns the nesting of each.
func (r *recording) nest() []nesting {
	slices.SortFunc(r.host, func(a, b hostEvent) int {
		switch first, second := r.position(a.span, a.inDriver), r.position(b.span, b.inDriver); {
		case a.thread != b.thread:
			return cmp.Compare(a.thread, b.thread)
		case first != second:
			return cmp.Compare(first, second)
		case a.end != b.end || a.inDriver == b.inDriver:
			return cmp.Compare(b.end, a.end)
		case a.inDriver:
			return 1
		}
		return -1
	})
	nested := make([]nesting, len(r.host))
	var open []int
	for i := range r.host {
		e, n := &r.host[i], &nested[i]
		for len(open) > 0 {
			if top := &r.host[open[len(open)-1]]; top.thread == e.thread && top.end > e.start+e.length()/2 {
				break
			}
			open = open[:len(open)-1]
		}
		if n.self, n.isRoot = e.length(), len(open) == 0; !n.isRoot {
			parent := &nested[open[len(open)-1]]
			parent.self, n.call = parent.self-e.length(), parent.call
		}
		if n.call == nil && (e.inDriver || r.names[e.name].isOwnCall) {
			n.call, n.isOutermostCall = &r.names[e.name], true
		}
		open = append(open, i)
	}
	return nested
}

// calls returns the spans of the outermost calls in the place, or of all if it is "".
func (r *recording) calls(nested []nesting, place Place) (spans []span) {
	for i, n := range nested {
		if n.isOutermostCall && (place == "" || n.place() == place) {
			spans = append(spans, r.host[i].span)
		}
	}
	return spans
}
