package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/units"
)

// Hunt writes what a hunt found.
func Hunt(w io.Writer, format string, h *results.Hunt) error {
	quarry, effect := "overhead", "%.3g× the time with no interposer"
	if h.Collapse != "" {
		quarry, effect = "a collapse of "+h.Collapse, "%.3g× less than at the defaults"
	}
	head := headOf("What a hunt found", h.Provenance,
		fmt.Sprintf("%s under %s: %s for %s of %g× or more, with seed %d", h.Workload, interposerLine(h.Interposer), units.Count(h.Trials, "trial"), quarry, h.Threshold, h.Seed),
		"searched: "+strings.Join(h.Searched, ", "))
	var sections []section
	for i, f := range h.Findings {
		s := section{Heading: fmt.Sprintf("Finding %d: "+effect+" (95%% interval %.3g to %.3g)", i+1, f.Ratio, f.CI[0], f.CI[1])}
		if s.Text = "It needs only these:"; !f.Minimised {
			s.Text = "The budget ran out before it was cut down; raise --budget or --trials. It was seen at:"
		} else if len(f.Conditions) == 0 {
			s.Text = "It depends on none of the parameters."
		}
		for _, c := range f.Conditions {
			s.Table.Facts = append(s.Table.Facts, conditionText(c))
		}
		s.Table.Facts = append(s.Table.Facts, "reproduce it with: "+f.Command)
		sections = append(sections, s)
	}
	if len(sections) == 0 {
		sections = append(sections, section{Heading: "Nothing was found", Text: "A search cannot show that nothing is there; a larger --budget looks further."})
	}
	if len(h.Failures) > 0 {
		failures := section{Heading: "Trials that failed"}
		for _, f := range h.Failures {
			failures.Table.Facts = append(failures.Table.Facts, f.Error+": "+f.Command)
		}
		sections = append(sections, failures)
	}
	return writeSections(w, format, head, sections)
}

func conditionText(c results.Condition) string {
	var bounds, samples []string
	if c.AtLeast != "" && c.AtLeast == c.AtMost {
		c.OneOf, c.AtLeast, c.AtMost = []string{c.AtLeast}, "", ""
	}
	for _, bound := range [][2]string{{"≥ ", c.AtLeast}, {"≤ ", c.AtMost}, {"is ", strings.Join(c.OneOf, " or ")}} {
		if bound[1] != "" {
			bounds = append(bounds, bound[0]+bound[1])
		}
	}
	for _, sample := range c.Samples {
		samples = append(samples, fmt.Sprintf("%.3g× at %s", sample.Ratio, sample.Value))
	}
	if len(samples) == 0 {
		return c.Name + " " + strings.Join(bounds, " and ")
	}
	return fmt.Sprintf("%s %s (%s)", c.Name, strings.Join(bounds, " and "), strings.Join(samples, ", "))
}
