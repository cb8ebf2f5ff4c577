package trace

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
)

// A timeline has the same size whatever the trace's: so many bins across, for the host and the busiest streams.
const (
	timelineBins    = 800
	timelineStreams = 6
	closeUpEvents   = 30
)

// Timeline is a stretch of one rank's trace. Its times are nanoseconds on the clock that the ranks share.
type Timeline struct {
	Start, End int64
	Steps      []int64 // their starts
	Lanes      []Lane
}

// Lane is the host's calls, or one stream.
type Lane struct {
	Name string
	Bars []Bar
}

// Bar is a stretch in which a lane looks the same. It is named for the longest event there.
type Bar struct {
	Start, End int64
	Place      Place
	Name       string
	// Busy is the share of it that events fill.
	Busy float64
}

// closeUp returns a window in the middle of the trace that is short enough to show single events.
func (r *recording) closeUp() span {
	first := max(0, len(r.gpu)-closeUpEvents) / 2
	return r.gpu[first].hull(r.gpu[min(first+closeUpEvents, len(r.gpu))-1].span)
}

type bin struct {
	busy, longest int64
	place         Place
	name          string
}

// raster gathers a lane's events, given in order, into bins.
type raster struct {
	window    span
	width     int64
	paintedTo int64
	bins      []bin
}

func newRaster(window span) *raster {
	return &raster{window: window, width: window.length()/timelineBins + 1, paintedTo: window.start}
}

func (r *raster) paint(s span, place Place, name string) {
	for at, end := max(s.start, r.paintedTo), min(s.end, r.window.end); at < end; at = r.paintedTo {
		if r.bins == nil {
			r.bins = make([]bin, timelineBins)
		}
		index := (at - r.window.start) / r.width
		r.paintedTo = min(end, r.window.start+(index+1)*r.width)
		b, length := &r.bins[index], r.paintedTo-at
		if b.busy += length; length > b.longest {
			b.longest, b.place, b.name = length, place, name
		}
	}
}

func (r *raster) bars(base int64) (bars []Bar) {
	const shades = 4
	for i, b := range r.bins {
		start := base + r.window.start + int64(i)*r.width
		bar := Bar{start, start + r.width, b.place, b.name, math.Ceil(shades*float64(b.busy)/float64(r.width)) / shades}
		if last := len(bars) - 1; last >= 0 && bars[last] == (Bar{bars[last].Start, start, bar.Place, bar.Name, bar.Busy}) {
			bars[last].End = bar.End
		} else if b.busy > 0 {
			bars = append(bars, bar)
		}
	}
	return bars
}

func (r *recording) timeline(nested []nesting, window span) Timeline {
	base := max(r.base, 0)
	t := Timeline{Start: base + window.start, End: base + window.end}
	if window.length() <= 0 {
		return t
	}
	for _, s := range r.steps {
		if s.start >= window.start && s.start <= window.end && len(r.steps) <= timelineBins/8 {
			t.Steps = append(t.Steps, base+s.start)
		}
	}
	var calls []int
	for i, n := range nested {
		if n.isOutermostCall && r.host[i].end > window.start && r.host[i].start < window.end {
			calls = append(calls, i)
		}
	}
	slices.SortFunc(calls, func(a, b int) int { return r.host[a].compare(r.host[b].span) })
	host := newRaster(window)
	for _, i := range calls {
		host.paint(r.host[i].span, nested[i].place(), nested[i].call.text)
	}
	t.Lanes = []Lane{{"host calls", host.bars(base)}}
	for _, stream := range r.busiestStreams(window) {
		lane := newRaster(window)
		for i := range r.gpu {
			if e := &r.gpu[i]; e.stream == stream && e.isWork {
				lane.paint(e.span, e.class.place(), r.names[e.name].text)
			}
		}
		t.Lanes = append(t.Lanes, Lane{fmt.Sprint("stream ", r.streams[stream].stream), lane.bars(base)})
	}
	return t
}

func (r *recording) busiestStreams(window span) []int32 {
	busy := map[int32]int64{}
	for i := range r.gpu {
		if e := &r.gpu[i]; e.isWork && e.end > window.start && e.start < window.end {
			busy[e.stream] += e.length()
		}
	}
	streams := slices.SortedFunc(maps.Keys(busy), func(a, b int32) int { return cmp.Or(cmp.Compare(busy[b], busy[a]), cmp.Compare(a, b)) })
	streams = streams[:min(len(streams), timelineStreams)]
	slices.SortStableFunc(streams, func(a, b int32) int { return cmp.Compare(r.streams[a].stream, r.streams[b].stream) })
	return streams
}
