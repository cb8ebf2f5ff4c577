package trace

import (
	"cmp"
	"slices"
)

// span is an interval of time, in nanoseconds.
type span struct {
	start int64
	end   int64
}

func (s span) length() int64 {
	return s.end - s.start
}

func (s span) middle() int64 {
	return s.start + s.length()/2
}

// hull returns the shortest span that covers both.
func (s span) hull(other span) span {
	return span{min(s.start, other.start), max(s.end, other.end)}
}

// intersect returns what both cover. If that is nothing, its length is not positive.
func (s span) intersect(other span) span {
	return span{max(s.start, other.start), min(s.end, other.end)}
}

func (s span) overlaps(other span) bool {
	return s.end > other.start && s.start < other.end
}

// compare orders spans by start, then by end.
func (s span) compare(other span) int {
	if s.start != other.start {
		return cmp.Compare(s.start, other.start)
	}

	return cmp.Compare(s.end, other.end)
}

// union is disjoint spans, in order.
type union []span

// unionOf merges spans. It overwrites its argument.
func unionOf(spans []span) union {
	slices.SortFunc(spans, span.compare)

	merged := union(spans[:0])
	for _, s := range spans {
		merged.add(s)
	}

	return merged
}

// add merges in a span that starts no earlier than any added before.
func (u *union) add(s span) {
	spans := *u
	if last := len(spans) - 1; last >= 0 && s.start <= spans[last].end {
		spans[last].end = max(spans[last].end, s.end)

		return
	}

	*u = append(spans, s)
}

func (u union) length() int64 {
	var total int64
	for _, s := range u {
		total += s.length()
	}

	return total
}

// lengthWithin returns how much of the window the union covers.
func (u union) lengthWithin(window span) int64 {
	first, _ := slices.BinarySearchFunc(u, window.start, func(s span, start int64) int {
		return cmp.Compare(s.end, start)
	})

	var total int64

	for _, s := range u[first:] {
		if s.start >= window.end {
			break
		}

		total += max(0, s.intersect(window).length())
	}

	return total
}

// intersect returns what both unions cover.
func (u union) intersect(other union) union {
	var both union

	for len(u) > 0 && len(other) > 0 {
		if common := u[0].intersect(other[0]); common.length() > 0 {
			both = append(both, common)
		}

		if u[0].end < other[0].end {
			u = u[1:]
		} else {
			other = other[1:]
		}
	}

	return both
}
