package report

import (
	"fmt"
	"io"
	"strconv"

	"github.com/gorun/gorun/internal/analyze/trace"
	"github.com/gorun/gorun/units"
)

// TraceDiff writes how two traces differ, as "text" or "html".
func TraceDiff(w io.Writer, format string, d *trace.Diff) error {
	head := document{Title: "What changed between two traces", Warnings: d.Warnings}
	for i, side := range []trace.Side{d.A, d.B} {
		head.Facts = append(head.Facts, fmt.Sprintf("%c: %s (%s, %s, %s)", 'A'+i, side.Path,
			units.Count(side.Ranks, "rank"), units.Count(side.Steps/side.Ranks, "whole step"), units.Count(side.Launches/side.Ranks, "launch call")))
	}
	if d.A.Device == "cpu" || d.B.Device == "cpu" {
		head.Notes = []string{CPUNotice}
	}
	head.Notes = append(head.Notes, "One pair of traces has no interval, so a difference may be noise; `gorun sweep` says whether it is real.")
	per := " per " + d.Per
	places := tableSection("Time"+per, "on", "place", "A", "B", "change")
	places.addRow("", "elapsed", units.FormatMicros(d.A.TimeUS), units.FormatMicros(d.B.TimeUS), signedTime(d.DeltaUS))
	for _, p := range d.Places {
		places.addRow(map[bool]string{false: "host", true: "GPU"}[p.Place.OnGPU()], string(p.Place), units.FormatMicros(p.AUS), units.FormatMicros(p.BUS), signedTime(p.DeltaUS))
	}
	return writeSections(w, format, head, []section{
		places, changeSection("Largest changes in self time", per, d.Changes), changeSection("Largest changes in count", per, d.CountChanges),
		{Heading: "Verdict", Text: d.Verdict.Summary},
	})
}

func signedTime(us float64) string {
	if us > 0 {
		return "+" + units.FormatMicros(us)
	}
	return units.FormatMicros(us)
}

func changeSection(heading, per string, changes []trace.Change) section {
	s := tableSection(heading, "self"+per, "count"+per, "time each", "self time each", "place", "name")
	if len(changes) == 0 {
		s.Text = "None."
	}
	count := func(u trace.Usage) string {
		if u.Count >= 1000 {
			return fmt.Sprintf("%.0f", u.Count)
		}
		return strconv.FormatFloat(u.Count, 'g', 4, 64)
	}
	each := func(u trace.Usage, us float64) string {
		if u.Count == 0 {
			return "-"
		}
		return units.FormatMicros(us)
	}
	for _, c := range changes {
		s.addRow(signedTime(c.DeltaSelfUS), fromTo(count(c.A), count(c.B)), fromTo(each(c.A, c.A.PerCallUS), each(c.B, c.B.PerCallUS)),
			fromTo(each(c.A, c.A.SelfPerCallUS), each(c.B, c.B.SelfPerCallUS)), string(c.Place), trace.Abbreviate(c.Name))
	}
	return s
}

func fromTo(a, b string) string {
	if a == b {
		return a
	}
	return a + " → " + b
}
