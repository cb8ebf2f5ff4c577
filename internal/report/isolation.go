package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/units"
)

// Isolation writes each interposer's matrix and the checks of its limits, as "text", or as "html" with heat maps.
func Isolation(w io.Writer, format string, r *results.Isolation) error {
	d := newDocument("How well tenants are isolated", r.Provenance)
	d.Conclusion = isolationConclusion(r)
	d.Facts = append(d.Facts, isolationFacts(r)...)

	for _, variant := range r.Variants {
		m := newMatrix(r, variant.Label)
		s := section{Heading: "Under " + describeInterposer(variant), Text: m.verdict()}
		if len(m.pairings) > 0 {
			s.Table = m.table()
		}
		if len(m.pairings) > 0 && format == formatHTML {
			s.Figures = m.heatMaps()
		}
		d.Sections = append(d.Sections, s)
	}

	if len(r.Promises) > 0 {
		d.Sections = append(d.Sections, limitChecksSection(r.Promises))
	}
	return d.write(w, format)
}

func isolationFacts(r *results.Isolation) []string {
	neighbourLimit := fmt.Sprintf("is limited to %d%%", r.NeighbourShare)
	if r.NeighbourShare == 100 {
		neighbourLimit = "has no compute limit"
	}

	facts := []string{
		fmt.Sprintf("%s of fresh processes; the victim's expected share is %d%% of what it does alone with no "+
			"interposer, and the neighbour %s",
			units.Count(r.Rounds, "whole round"), r.Share, neighbourLimit),
		fmt.Sprintf("each cell is the fraction of that share achieved, as throughput / p99; "+
			"! marks a failure, below %g / %g", r.Threshold, r.P99Threshold),
	}
	if words := r.VictimSharing.Words(); len(words) > 0 {
		facts = append(facts, "the victim has "+strings.Join(words, " and "))
	}
	if words := r.NeighbourSharing.Words(); len(words) > 0 {
		facts = append(facts, "the neighbour has "+strings.Join(words, " and "))
	}
	for _, workload := range sortedKeys(r.Params) {
		facts = append(facts, workload+": "+formatPairs(r.Params[workload]))
	}
	return append(facts, programFacts(r.Programs)...)
}

func programFacts(programs *results.IsolatedPrograms) []string {
	if programs == nil {
		return nil
	}

	var facts []string
	for _, victim := range programs.Victims {
		method := cmp.Or(programs.Metric, "the wall clock")
		facts = append(facts, fmt.Sprintf("%s: %s, measured by %s", victim.Name, victim.Command, method))
	}
	for _, neighbour := range programs.Neighbours {
		facts = append(facts, neighbour.Name+": "+neighbour.Command)
	}
	return facts
}

func isolationConclusion(r *results.Isolation) string {
	if r.Programs != nil && len(r.Programs.WithoutCUDA) > 0 {
		return "Isolation was not tested: no CUDA call was seen in " + strings.Join(r.Programs.WithoutCUDA, ", ") + "."
	}

	var findings []string
	for _, variant := range r.Variants {
		label := interposerLabel(variant.Label, variant.Model)
		findings = append(findings, "with "+label+", "+isolationFinding(r, variant.Label))
	}
	return "Isolation" + onCPUDriver(r.Device.Kind) + ": " + strings.Join(findings, "; ") + "."
}

// isolationFinding says what failed under one interposer.
func isolationFinding(r *results.Isolation, label string) string {
	m := newMatrix(r, label)
	if m.jobError != "" {
		return "the jobs failed"
	}
	if len(m.pairings) == 0 {
		return "nothing was measured"
	}

	passed := len(m.pairings) - m.count(pairingFailed)
	finding := fmt.Sprintf("the victim achieves its share in %d of %s", passed, units.Count(len(m.pairings), "pairing"))

	failedChecks := 0
	for _, check := range r.Promises {
		if check.Interposer == label && check.Failed {
			failedChecks++
		}
	}
	if failedChecks > 0 {
		finding += " and " + units.Count(failedChecks, "limit check") + " failed"
	}
	return finding
}

func limitChecksSection(checks []results.Promise) section {
	t := newTable("interposer", "limit", "kind", "expected", "achieved", "verdict")
	for _, check := range checks {
		expected := fmt.Sprintf("%.0f%%", check.Promised)
		achieved := formatPercent(check.Got)
		if check.Limit == "memory" {
			expected = units.FormatSize(int64(check.Promised))
			achieved = units.FormatSize(int64(check.Got))
		}
		if check.Problem != "" && check.Got == 0 {
			achieved = ""
		}
		t.addRow(check.Interposer, check.Limit, check.Kind, expected, achieved, limitVerdict(check))
	}
	return section{Heading: "Limits, checked with no neighbour", Table: t}
}

func limitVerdict(check results.Promise) string {
	switch {
	case check.Failed && check.Problem != "":
		return "FAILED: " + check.Problem
	case check.Failed:
		return "BROKEN"
	case check.Problem != "":
		return check.Problem
	}
	return "enforced"
}
