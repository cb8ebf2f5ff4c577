package trace

import (
	"cmp"
	"slices"
)

// span is a stretch of time, in nanoseconds.
type span struct{ start, end int64 }

func (s span) length() int64 { return s.end - s.start }

func (s span) hull(other span) span { return span{min(s.start, other.start), max(s.end, other.end)} }

func (s span) compare(other span) int {
	if s.start != other.start {
		return cmp.Compare(s.start, other.start)
	}
	return cmp.Compare(s.end, other.end)
}

// union is disjoint spans in order.
type union []span

// with adds a span that starts no earlier than any before it.
func (u union) with(s span) union {
	if last := len(u) - 1; last >= 0 && s.start <= u[last].end {
		u[last].end = max(u[last].end, s.end)
		return u
	}
	return append(u, s)
}

// unite reuses the spans' memory.
func unite(spans []span) union {
	slices.SortFunc(spans, span.compare)
	u := union(spans[:0])
	for _, s := range spans {
		u = u.with(s)
	}
	return u
}

func (u union) length() (total int64) {
	for _, s := range u {
		total += s.length()
	}
	return total
}

// within returns how much of the window the union covers.
func (u union) within(window span) (total int64) {
	first, _ := slices.BinarySearchFunc(u, window.start, func(s span, start int64) int { return cmp.Compare(s.end, start) })
	for _, s := range u[first:] {
		if s.start >= window.end {
			break
		}
		total += max(0, min(s.end, window.end)-max(s.start, window.start))
	}
	return total
}

// shared returns the spans that both cover.
func (u union) shared(other union) (both union) {
	for len(u) > 0 && len(other) > 0 {
		if s := (span{max(u[0].start, other[0].start), min(u[0].end, other[0].end)}); s.length() > 0 {
			both = append(both, s)
		}
		if u[0].end < other[0].end {
			u = u[1:]
		} else {
			other = other[1:]
		}
	}
	return both
}
