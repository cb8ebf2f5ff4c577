package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/units"
)

// Isolation writes the matrix and the promises, as text or as HTML with heat maps.
func Isolation(w io.Writer, format string, r *results.Isolation) error {
	head := headOf("What a victim keeps beside a neighbour", r.Provenance,
		fmt.Sprintf("%s of fresh processes; the victim is promised %d%% of what it does alone with no interposer, and the neighbour is limited to %d%%",
			units.Count(r.Rounds, "whole round"), r.Share, r.NeighbourShare),
		fmt.Sprintf("each cell is the part of that promise kept, as throughput / p99; ! marks a failure, below %g / %g", r.Threshold, r.P99Threshold))
	for _, workload := range slices.Sorted(maps.Keys(r.Params)) {
		head.Facts = append(head.Facts, workload+": "+pairs(r.Params[workload]))
	}
	var sections []section
	for _, variant := range r.Variants {
		m := newMatrix(r, variant.Label)
		s := section{Heading: "Under " + interposerLine(variant), Text: m.verdict(r.Errors[variant.Label])}
		if len(m.cells) > 0 {
			s.Table = m.table()
		}
		if len(m.cells) > 0 && format == "html" {
			s.Figures = []figure{
				m.heatMap("Throughput kept", func(p results.Pairing) results.Kept { return p.Throughput }),
				m.heatMap("p99 kept", func(p results.Pairing) results.Kept { return p.P99 }),
			}
		}
		sections = append(sections, s)
	}
	if len(r.Promises) > 0 {
		sections = append(sections, section{Heading: "Promises, checked with no neighbour", Table: promiseTable(r.Promises)})
	}
	return writeSections(w, format, head, sections)
}

// matrix is one interposer's pairings.
type matrix struct {
	victims, neighbours []string
	cells               map[[2]string]results.Pairing
	// prefix is the workload that every name begins with, which the labels leave out.
	prefix string
}

func newMatrix(r *results.Isolation, label string) matrix {
	m := matrix{victims: r.Victims, neighbours: append([]string{results.Alone}, r.Neighbours...), cells: map[[2]string]results.Pairing{}}
	for _, p := range r.Pairings {
		if p.Interposer == label {
			m.cells[[2]string{p.Victim, p.Neighbour}] = p
		}
	}
	if workloads := slices.Collect(maps.Keys(r.Params)); len(workloads) == 1 {
		m.prefix = workloads[0] + "/"
	}
	return m
}

func (m matrix) label(name string) string { return strings.TrimPrefix(name, m.prefix) }

func keptText(p results.Pairing, k results.Kept) string {
	mark := map[bool]string{true: "!"}[k.Failed]
	if p.StarvedRounds > 0 {
		return "starved" + mark
	}
	return fmt.Sprintf("%.2f%s", k.Fraction, mark)
}

func (m matrix) table() document {
	d := document{Header: []string{`victim \ neighbour`}}
	for _, neighbour := range m.neighbours {
		d.Header = append(d.Header, m.label(neighbour))
	}
	for _, victim := range m.victims {
		row := []string{m.label(victim)}
		for _, neighbour := range m.neighbours {
			switch p, measured := m.cells[[2]string{victim, neighbour}]; {
			case !measured:
				row = append(row, "")
			case p.StarvedRounds > 0:
				row = append(row, keptText(p, results.Kept{Failed: p.Throughput.Failed || p.P99.Failed}))
			default:
				row = append(row, keptText(p, p.Throughput)+" / "+keptText(p, p.P99))
			}
		}
		d.Rows = append(d.Rows, row)
	}
	return d
}

func (m matrix) verdict(problem string) string {
	if problem != "" {
		return "FAILED: " + problem
	} else if len(m.cells) == 0 {
		return "The test ended before this was measured."
	}
	var throughput, p99 int
	for _, p := range m.cells {
		if p.Throughput.Failed {
			throughput++
		}
		if p.P99.Failed {
			p99++
		}
	}
	return fmt.Sprintf("Of %s, %d fail on throughput and %d on p99.%s", units.Count(len(m.cells), "pairing"), throughput, p99, m.starvation())
}

func (m matrix) starvation() string {
	var starved []string
	for _, victim := range m.victims {
		for _, neighbour := range m.neighbours {
			if rounds := m.cells[[2]string{victim, neighbour}].StarvedRounds; rounds > 0 {
				starved = append(starved, fmt.Sprintf("%s beside %s in %s", m.label(victim), m.label(neighbour), units.Count(rounds, "round")))
			}
		}
	}
	if len(starved) == 0 {
		return ""
	}
	return " Starved, so that the neighbour had to be paused: " + strings.Join(starved, "; ") + "."
}

func promiseTable(promises []results.Promise) document {
	d := document{Header: []string{"interposer", "limit", "kind", "promised", "got", "verdict"}}
	for _, p := range promises {
		promised, got, verdict := fmt.Sprintf("%.0f%%", p.Promised), fmt.Sprintf("%.1f%%", p.Got), "kept"
		if p.Limit == "memory" {
			promised, got = units.FormatSize(int64(p.Promised)), units.FormatSize(int64(p.Got))
		}
		switch {
		case p.Problem != "":
			if verdict = map[bool]string{true: "FAILED: "}[p.Failed] + p.Problem; p.Got == 0 {
				got = ""
			}
		case p.Failed:
			verdict = "BROKEN"
		}
		d.Rows = append(d.Rows, []string{p.Interposer, p.Limit, p.Kind, promised, got, verdict})
	}
	return d
}
