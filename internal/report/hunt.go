package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/units"
)

// Hunt writes what a hunt found, as "text" or "html".
func Hunt(w io.Writer, format string, h *results.Hunt) error {
	d := newDocument("What a hunt found", h.Provenance)
	d.Conclusion = huntConclusion(h)
	d.Facts = append(d.Facts,
		fmt.Sprintf("%s under %s: %s for %s, with seed %d",
			h.Workload, describeInterposer(h.Interposer), units.Count(h.Trials, "trial"), huntTarget(h), h.Seed),
		"searched: "+strings.Join(h.Searched, ", "),
	)

	for i, finding := range h.Findings {
		d.Sections = append(d.Sections, findingSection(h, i+1, finding))
	}
	if len(h.Findings) == 0 {
		d.Sections = append(d.Sections, section{
			Heading: "Nothing was found",
			Text:    "A search cannot show that nothing is there; a larger --budget looks further.",
		})
	}

	if len(h.Failures) > 0 {
		failed := section{Heading: "Trials that failed"}
		for _, failure := range h.Failures {
			failed.List = append(failed.List, failure.Error+": "+failure.Command)
		}
		d.Sections = append(d.Sections, failed)
	}
	return d.write(w, format)
}

// huntTarget says what the hunt was looking for.
func huntTarget(h *results.Hunt) string {
	if h.Collapse != "" {
		return fmt.Sprintf("a collapse of %s of %g× or more", h.Collapse, h.Threshold)
	}
	return fmt.Sprintf("overhead of %g× or more", h.Threshold)
}

// effectText says what a finding's ratio means.
func effectText(h *results.Hunt, ratio float64) string {
	if h.Collapse != "" {
		return fmt.Sprintf("%.3g× less than at the defaults", ratio)
	}
	return fmt.Sprintf("%.3g× the time with no interposer", ratio)
}

func huntConclusion(h *results.Hunt) string {
	search := fmt.Sprintf("%s of %s under %s%s", units.Count(h.Trials, "trial"), h.Workload,
		interposerLabel(h.Interposer.Label, h.Interposer.Model), onCPUDriver(h.Device.Kind))

	largest := 0.0
	for _, finding := range h.Findings {
		largest = max(largest, finding.Ratio)
	}

	conclusion := fmt.Sprintf("%s found no configuration with %s.", search, huntTarget(h))
	if len(h.Findings) > 0 {
		conclusion = fmt.Sprintf("%s found %s with %s: up to %s.",
			search, units.Count(len(h.Findings), "configuration"), huntTarget(h), effectText(h, largest))
	}
	if len(h.Failures) > 0 {
		conclusion += " Not every trial could be measured."
	}
	return conclusion
}

func findingSection(h *results.Hunt, number int, finding results.Finding) section {
	s := section{
		Heading: fmt.Sprintf("Finding %d: %s (95%% interval %.3g to %.3g)",
			number, effectText(h, finding.Ratio), finding.CI[0], finding.CI[1]),
	}

	switch {
	case !finding.Minimised:
		s.Text = "The budget ran out before it was minimised; raise --budget or --trials. It was seen at:"
	case len(finding.Conditions) == 0:
		s.Text = "It depends on none of the parameters."
	default:
		s.Text = "It needs only these:"
	}

	for _, condition := range finding.Conditions {
		s.List = append(s.List, conditionText(condition))
	}
	s.List = append(s.List, "reproduce it with: "+finding.Command)
	return s
}

// conditionText writes a condition as "live ≥ 512 (3× at 512, 24× at 4096)".
func conditionText(c results.Condition) string {
	text := c.Name + " " + boundsText(c)
	if len(c.Samples) == 0 {
		return text
	}

	var samples []string
	for _, sample := range c.Samples {
		samples = append(samples, fmt.Sprintf("%.3g× at %s", sample.Ratio, sample.Value))
	}
	return text + " (" + strings.Join(samples, ", ") + ")"
}

func boundsText(c results.Condition) string {
	if c.AtLeast != "" && c.AtLeast == c.AtMost {
		return "is " + c.AtLeast
	}

	var bounds []string
	if c.AtLeast != "" {
		bounds = append(bounds, "≥ "+c.AtLeast)
	}
	if c.AtMost != "" {
		bounds = append(bounds, "≤ "+c.AtMost)
	}
	if len(c.OneOf) > 0 {
		bounds = append(bounds, "is "+strings.Join(c.OneOf, " or "))
	}
	return strings.Join(bounds, " and ")
}
