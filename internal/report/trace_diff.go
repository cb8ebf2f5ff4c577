package report

import (
	"fmt"
	"io"
	"strconv"

	"github.com/gorun/gorun/internal/analyze/trace"
	"github.com/gorun/gorun/units"
)

// TraceDiff writes how two traces differ, as "text" or "html".
func TraceDiff(w io.Writer, format string, diff *trace.Diff) error {
	per := " per " + diff.Per
	d := document{
		Title:      "What changed between two traces",
		Conclusion: diff.Verdict.Summary,
		Facts:      []string{"A: " + describeSide(diff.A), "B: " + describeSide(diff.B)},
		Warnings:   diff.Warnings,
		Sections: []section{
			{Heading: "Time" + per, Table: timeByPlaceTable(diff)},
			changeSection("Largest changes in self time", per, diff.Changes),
			changeSection("Largest changes in count", per, diff.CountChanges),
		},
	}

	d.noteIfCPU(diff.A.Device, diff.B.Device)
	d.Notes = append(d.Notes,
		"One pair of traces has no interval, so a difference may be noise; `gorun sweep` says whether it is real.")

	if format != formatHTML {
		d.Sections = append(d.Sections, section{Heading: "Verdict", Text: diff.Verdict.Summary})
	}
	return d.write(w, format)
}

// describeSide gives a trace's path, and its size for each rank.
func describeSide(side trace.Side) string {
	return fmt.Sprintf("%s (%s, %s, %s)",
		side.Path,
		units.Count(side.Ranks, "rank"),
		units.Count(side.Steps/side.Ranks, "whole step"),
		units.Count(side.Launches/side.Ranks, "launch call"),
	)
}

func timeByPlaceTable(diff *trace.Diff) table {
	t := newTable("on", "place", "A", "B", "change")
	addRow := func(processor, place string, aUS, bUS, deltaUS float64) {
		t.addRow(processor, place, units.FormatMicros(aUS), units.FormatMicros(bUS), formatSignedTime(deltaUS))
	}

	addRow("", "elapsed", diff.A.TimeUS, diff.B.TimeUS, diff.DeltaUS)
	for _, change := range diff.Places {
		processor := "host"
		if change.Place.OnGPU() {
			processor = "GPU"
		}
		addRow(processor, string(change.Place), change.AUS, change.BUS, change.DeltaUS)
	}
	return t
}

func changeSection(heading, per string, changes []trace.Change) section {
	if len(changes) == 0 {
		return section{Heading: heading, Text: "None."}
	}

	t := newTable("self"+per, "count"+per, "time each", "self time each", "place", "name")
	for _, change := range changes {
		a, b := change.A, change.B
		t.addRow(
			formatSignedTime(change.DeltaSelfUS),
			fromTo(formatCount(a.Count), formatCount(b.Count)),
			fromTo(formatTimeEach(a.Count, a.PerCallUS), formatTimeEach(b.Count, b.PerCallUS)),
			fromTo(formatTimeEach(a.Count, a.SelfPerCallUS), formatTimeEach(b.Count, b.SelfPerCallUS)),
			string(change.Place),
			trace.Abbreviate(change.Name),
		)
	}
	return section{Heading: heading, Table: t}
}

func formatSignedTime(us float64) string {
	if us > 0 {
		return "+" + units.FormatMicros(us)
	}
	return units.FormatMicros(us)
}

// formatCount writes a mean number of calls, which need not be whole.
func formatCount(count float64) string {
	const wholeFrom = 1000
	if count >= wholeFrom {
		return fmt.Sprintf("%.0f", count)
	}
	return strconv.FormatFloat(count, 'g', significantDigits, 64)
}

// formatTimeEach writes the time of one call, or a dash if there were none.
func formatTimeEach(count, us float64) string {
	if count == 0 {
		return "-"
	}
	return units.FormatMicros(us)
}

func fromTo(a, b string) string {
	if a == b {
		return a
	}
	return a + " → " + b
}
