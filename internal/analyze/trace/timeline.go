package trace

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
)

// A timeline's size does not depend on the trace's: it has a fixed number of bins, for the host and a few streams.
const (
	timelineBins       = 800
	maxTimelineStreams = 6
	maxTimelineSteps   = timelineBins / 8 // with more, their marks would hide the bars
	closeUpEvents      = 30
)

// Timeline is a window of one rank's trace. Its times are nanoseconds on the clock that the ranks share.
type Timeline struct {
	Start, End int64
	Steps      []int64 // their starts
	Tracks     []Track
}

// Track is one row of a timeline: the host's calls, or a stream.
type Track struct {
	Name string
	Bars []Bar
}

// Bar is a run of bins that look the same. It is named after the longest event in each.
type Bar struct {
	Start, End int64
	Place      Place
	Name       string
	// Busy is the share of the bar that events fill.
	Busy float64
}

// closeUpWindow returns a window in the middle of the trace that is short enough to show single events.
func (r *recording) closeUpWindow() span {
	first := max(0, len(r.gpu)-closeUpEvents) / 2
	last := min(first+closeUpEvents, len(r.gpu)) - 1

	return r.gpu[first].hull(r.gpu[last].span)
}

func (r *recording) timeline(nested []nesting, window span) Timeline {
	base := max(r.baseTime, 0)

	t := Timeline{Start: base + window.start, End: base + window.end}
	if window.length() <= 0 {
		return t
	}

	if len(r.steps) <= maxTimelineSteps {
		for _, s := range r.steps {
			if s.start >= window.start && s.start <= window.end {
				t.Steps = append(t.Steps, base+s.start)
			}
		}
	}

	isCall := func(i int) bool { return nested[i].isOutermostCall }
	t.Tracks = []Track{{Name: "host calls", Bars: r.paintHost(nested, window, isCall).bars(base)}}

	for _, stream := range r.busiestStreams(window) {
		t.Tracks = append(t.Tracks, Track{
			Name: fmt.Sprint("stream ", r.streams[stream].stream),
			Bars: r.paintStream(stream, window).bars(base),
		})
	}

	return t
}

// operatorTrack draws the host's operators, in the window of a timeline.
func (r *recording) operatorTrack(nested []nesting, t Timeline) Track {
	base := max(r.baseTime, 0)
	isOperator := func(i int) bool { return r.host[i].isOperator }
	picture := r.paintHost(nested, span{t.Start - base, t.End - base}, isOperator)

	return Track{Name: "operators", Bars: picture.bars(base)}
}

// paintHost draws the wanted events of all the host's threads. They are chosen by index.
func (r *recording) paintHost(nested []nesting, window span, isWanted func(int) bool) *raster {
	var events []int

	for i := range nested {
		if isWanted(i) && r.host[i].overlaps(window) {
			events = append(events, i)
		}
	}

	slices.SortFunc(events, func(a, b int) int { return r.host[a].compare(r.host[b].span) })

	picture := newRaster(window)
	for _, i := range events {
		picture.paint(r.host[i].span, nested[i].place(), r.names[r.host[i].name].text)
	}

	return picture
}

func (r *recording) paintStream(stream int32, window span) *raster {
	picture := newRaster(window)

	for i := range r.gpu {
		if e := &r.gpu[i]; e.stream == stream && e.isWork {
			picture.paint(e.span, e.class.place(), r.names[e.name].text)
		}
	}

	return picture
}

// busiestStreams returns the indices of the streams with the most work in a window, in order of their ids.
func (r *recording) busiestStreams(window span) []int32 {
	busy := map[int32]int64{}

	for i := range r.gpu {
		if e := &r.gpu[i]; e.isWork && e.overlaps(window) {
			busy[e.stream] += e.length()
		}
	}

	streams := slices.SortedFunc(maps.Keys(busy), func(a, b int32) int {
		return cmp.Or(cmp.Compare(busy[b], busy[a]), cmp.Compare(a, b))
	})
	streams = streams[:min(len(streams), maxTimelineStreams)]

	slices.SortStableFunc(streams, func(a, b int32) int {
		return cmp.Compare(r.streams[a].stream, r.streams[b].stream)
	})

	return streams
}

// raster gathers a track's events, which it is given in order, into bins of equal width.
type raster struct {
	window       span
	binWidth     int64
	paintedUntil int64
	bins         [timelineBins]bin
}

// bin has the place and the name of the event that fills most of it.
type bin struct {
	busy    int64
	longest int64
	place   Place
	name    string
}

func newRaster(window span) *raster {
	return &raster{window: window, binWidth: window.length()/timelineBins + 1, paintedUntil: window.start}
}

// paint adds the part of an event that is in the window, and that no earlier event covers.
func (r *raster) paint(s span, place Place, name string) {
	s = s.intersect(span{r.paintedUntil, r.window.end})

	for s.length() > 0 {
		index := (s.start - r.window.start) / r.binWidth
		part := s.intersect(r.spanOfBin(index))

		b := &r.bins[index]
		b.busy += part.length()

		if part.length() > b.longest {
			b.longest = part.length()
			b.place = place
			b.name = name
		}

		s.start = part.end
		r.paintedUntil = part.end
	}
}

func (r *raster) spanOfBin(index int64) span {
	start := r.window.start + index*r.binWidth

	return span{start, start + r.binWidth}
}

// bars merges neighbouring bins that look the same. Rounding Busy up to a few shades lets more of them merge.
func (r *raster) bars(baseTime int64) []Bar {
	const shades = 4

	var bars []Bar

	for i, b := range r.bins {
		if b.busy == 0 {
			continue
		}

		when := r.spanOfBin(int64(i))
		bar := Bar{
			Start: baseTime + when.start,
			End:   baseTime + when.end,
			Place: b.place,
			Name:  b.name,
			Busy:  math.Ceil(shades*float64(b.busy)/float64(r.binWidth)) / shades,
		}

		if last := len(bars) - 1; last >= 0 && bar.continues(bars[last]) {
			bars[last].End = bar.End
		} else {
			bars = append(bars, bar)
		}
	}

	return bars
}

func (b Bar) continues(previous Bar) bool {
	return b.Start == previous.End && b.Place == previous.Place && b.Name == previous.Name && b.Busy == previous.Busy
}
