package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/analyze/trace"
	"github.com/gorun/gorun/units"
)

//go:embed trace_timeline.html
var timelineTemplate string

// The timeline's layout, in pixels.
const (
	timelineLeft, timelineWidth = 150.0, 1000.0
	timelineTop, laneHeight     = 44.0, 18.0
)

var timelineColours = []struct {
	place   trace.Place
	variant int
}{
	{trace.LaunchCalls, 5},
	{trace.CollectiveCalls, 4},
	{trace.WaitingCalls, 0},
	{trace.OtherCalls, 6},
	{trace.Kernels, 2},
	{trace.Collectives, 1},
	{trace.Copies, 3},
}

// shape is a rectangle, a line or a label of the drawing.
type shape struct {
	X, Y, Width, Opacity float64
	Colour, Text         string
}

type timelineDrawing struct {
	Height                             float64
	Legend, Ticks, Labels, Bars, Steps []shape
}

func timelineSection(ranks []*trace.Rank) (section, error) {
	s := section{Heading: "Timeline", Text: "A bar is paler where events fill less of it; point at one for its longest event. Black marks start steps. To zoom freely, open the files in Perfetto."}
	parsed, err := template.New("timeline").Parse(timelineTemplate)
	if err != nil {
		return s, err
	}
	add := func(caption string, drawing timelineDrawing) {
		var svg strings.Builder
		if err == nil {
			err = parsed.Execute(&svg, drawing)
		}
		s.Figures = append(s.Figures, figure{caption, template.HTML(svg.String())})
	}
	var overviews []trace.Timeline
	for _, r := range ranks {
		overviews = append(overviews, r.Overview)
	}
	caption := "The steps analysed"
	if !shareAClock(overviews) {
		caption += ", each rank from its own start, since their times do not overlap"
	}
	add(caption, drawTimelines(ranks, overviews))
	add(fmt.Sprintf("A close-up from the middle of rank %d", ranks[0].Rank), drawTimelines(ranks, []trace.Timeline{ranks[0].CloseUp}))
	return s, err
}

func shareAClock(timelines []trace.Timeline) bool {
	return !slices.ContainsFunc(timelines, func(t trace.Timeline) bool { return t.Start > timelines[0].End || t.End < timelines[0].Start })
}

// drawTimelines draws a timeline for each of the first ranks.
func drawTimelines(ranks []*trace.Rank, timelines []trace.Timeline) (d timelineDrawing) {
	colours := map[trace.Place]string{}
	for i, c := range timelineColours {
		rgb := palette[c.variant]
		colours[c.place] = fmt.Sprintf("#%02x%02x%02x", rgb.R, rgb.G, rgb.B)
		d.Legend = append(d.Legend, shape{X: timelineLeft + 140*float64(i), Colour: colours[c.place], Text: string(c.place)})
	}
	origins, length := make([]int64, len(timelines)), 1.0
	for i, t := range timelines {
		origins[i] = t.Start
	}
	if shareAClock(timelines) {
		origins = slices.Repeat([]int64{slices.Min(origins)}, len(origins))
	}
	for i, t := range timelines {
		length = max(length, float64(t.End-origins[i]))
	}
	pixels := func(nanoseconds float64) float64 { return timelineWidth * nanoseconds / length }
	for _, tick := range roundTicks(0, length) {
		d.Ticks = append(d.Ticks, shape{X: timelineLeft + pixels(tick.Value), Text: units.FormatMicros(tick.Value / 1e3)})
	}
	d.Height = timelineTop
	for i, t := range timelines {
		x := func(time int64) float64 { return timelineLeft + pixels(float64(time-origins[i])) }
		for _, start := range t.Steps {
			d.Steps = append(d.Steps, shape{X: x(start), Y: d.Height - 4})
		}
		for _, lane := range t.Lanes {
			d.Labels = append(d.Labels, shape{Y: d.Height + 12, Text: fmt.Sprintf("rank %d, %s", ranks[i].Rank, lane.Name)})
			for _, bar := range lane.Bars {
				d.Bars = append(d.Bars, shape{x(bar.Start), d.Height, pixels(float64(bar.End - bar.Start)), bar.Busy, colours[bar.Place], plain(trace.Abbreviate(bar.Name))})
			}
			d.Height += laneHeight
		}
		d.Height += laneHeight / 2
	}
	return d
}
