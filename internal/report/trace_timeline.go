package report

import (
	_ "embed"
	"fmt"
	"slices"

	"github.com/gorun/gorun/internal/analyze/trace"
	"github.com/gorun/gorun/units"
)

//go:embed trace_timeline.html
var timelineTemplate string

// The timeline's layout, in the units of its view box.
const (
	timelineLeft  = 180.0 // the rows' labels stand before it
	timelineWidth = 960.0
	timelineTop   = 24.0 // the ticks' labels stand above it
	rowHeight     = 18.0

	maxRowLabel      = 26 // characters
	nanosecondsPerUS = 1e3
)

// placeColours gives each kind of event its colour, in the order of the legend.
var placeColours = []struct {
	place  trace.Place
	colour string
}{
	{trace.LaunchCalls, orange},
	{trace.CollectiveCalls, purple},
	{trace.WaitingCalls, grey},
	{trace.OtherCalls, skyBlue},
	{trace.Kernels, blue},
	{trace.Collectives, vermilion},
	{trace.Copies, green},
}

// timelineDrawing is what trace_timeline.html draws.
type timelineDrawing struct {
	Height     float64
	Ticks      []timelineMark
	RowLabels  []timelineMark
	StepStarts []timelineMark
	Bars       []timelineBar
}

type timelineMark struct {
	X, Y float64
	Text string
}

type timelineBar struct {
	X, Y, Width float64
	Opacity     float64
	Colour      string
	Tooltip     string
}

// timeScale converts one rank's timestamps to x coordinates.
type timeScale struct {
	originNS int64   // the timestamp at the left edge
	spanNS   float64 // the time that the width covers
}

func (s timeScale) x(timestampNS int64) float64 {
	return timelineLeft + timelineWidth*float64(timestampNS-s.originNS)/s.spanNS
}

// timelineSection draws an overview of the ranks, and a close-up of the first.
func timelineSection(ranks []*trace.Rank) (section, error) {
	var overviews []trace.Timeline
	for _, rank := range ranks {
		overviews = append(overviews, rank.Overview)
	}

	caption := "The steps analysed"
	if !shareAClock(overviews) {
		caption += ", each rank from its own start, since their times do not overlap"
	}
	overview, err := timelineFigure(caption, ranks, overviews)
	if err != nil {
		return section{}, err
	}

	drawn := section{
		Heading: "Timeline",
		Text: "A bar is paler where events fill less of it; point at one for its longest event. " +
			"A black mark starts a step. To zoom freely, open the files in Perfetto.",
		Figures: []figure{overview},
	}
	if ranks[0].Host != nil {
		return drawn, nil // a close-up shows launches and their kernels
	}

	caption = fmt.Sprintf("A close-up from the middle of rank %d", ranks[0].Rank)
	closeUp, err := timelineFigure(caption, ranks[:1], []trace.Timeline{ranks[0].CloseUp})
	if err != nil {
		return section{}, err
	}

	drawn.Figures = append(drawn.Figures, closeUp)
	return drawn, nil
}

// timelineFigure draws one timeline for each of the ranks.
func timelineFigure(caption string, ranks []*trace.Rank, timelines []trace.Timeline) (figure, error) {
	scales := timeScales(timelines)

	drawing := timelineDrawing{Height: timelineTop}
	drawing.addTicks(scales[0].spanNS)
	for i, timeline := range timelines {
		drawing.addRank(ranks[i].Rank, timeline, scales[i])
	}

	svg, err := renderSVG(timelineTemplate, drawing)
	if err != nil {
		return figure{}, err
	}
	return figure{Caption: caption, Legend: drawing.legend(), SVG: svg, FullWidth: true}, nil
}

// shareAClock reports whether every timeline overlaps the first.
func shareAClock(timelines []trace.Timeline) bool {
	first := timelines[0]
	isApart := func(t trace.Timeline) bool { return t.Start > first.End || t.End < first.Start }
	return !slices.ContainsFunc(timelines, isApart)
}

// timeScales returns a scale for each timeline. All have the same span, and the same origin if they share a clock.
func timeScales(timelines []trace.Timeline) []timeScale {
	origins := make([]int64, len(timelines))
	for i, timeline := range timelines {
		origins[i] = timeline.Start
	}
	if shareAClock(timelines) {
		origins = slices.Repeat([]int64{slices.Min(origins)}, len(origins))
	}

	spanNS := 1.0
	for i, timeline := range timelines {
		spanNS = max(spanNS, float64(timeline.End-origins[i]))
	}

	scales := make([]timeScale, len(timelines))
	for i, origin := range origins {
		scales[i] = timeScale{originNS: origin, spanNS: spanNS}
	}
	return scales
}

func (d *timelineDrawing) addTicks(spanNS float64) {
	for _, tick := range roundTicks(0, spanNS) {
		d.Ticks = append(d.Ticks, timelineMark{
			X:    timelineLeft + timelineWidth*tick.value/spanNS,
			Text: units.FormatMicros(tick.value / nanosecondsPerUS),
		})
	}
}

// addRank adds a row for the rank's host calls and for each of its streams, below what is already drawn.
func (d *timelineDrawing) addRank(rank int, timeline trace.Timeline, scale timeScale) {
	for _, start := range timeline.Steps {
		d.StepStarts = append(d.StepStarts, timelineMark{X: scale.x(start), Y: d.Height})
	}

	for _, row := range timeline.Tracks {
		label := elide(fmt.Sprintf("rank %d, %s", rank, row.Name), maxRowLabel)
		d.RowLabels = append(d.RowLabels, timelineMark{Y: d.Height, Text: label})

		for _, bar := range row.Bars {
			d.Bars = append(d.Bars, timelineBar{
				X:       scale.x(bar.Start),
				Y:       d.Height,
				Width:   scale.x(bar.End) - scale.x(bar.Start),
				Opacity: bar.Busy,
				Colour:  colourOfPlace(bar.Place),
				Tooltip: printable(trace.Abbreviate(bar.Name)),
			})
		}
		d.Height += rowHeight
	}
	d.Height += rowHeight / 2
}

// legend names the colours that the drawing uses.
func (d *timelineDrawing) legend() []legendEntry {
	var legend []legendEntry
	for _, entry := range placeColours {
		if slices.ContainsFunc(d.Bars, func(bar timelineBar) bool { return bar.Colour == entry.colour }) {
			legend = append(legend, legendEntry{Symbol: "■", Colour: entry.colour, Label: string(entry.place)})
		}
	}
	return legend
}

func colourOfPlace(place trace.Place) string {
	for _, entry := range placeColours {
		if entry.place == place {
			return entry.colour
		}
	}
	return "black"
}
