package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/units"
)

// sweepConclusion says in a sentence how each variant compares with the baseline. It only restates the verdicts.
func sweepConclusion(s *results.Summary) string {
	var findings []string
	for variant := baseline + 1; variant < len(s.Variants); variant++ {
		findings = append(findings, variantLabel(s, variant)+" "+variantFinding(s, variant))
	}

	conclusion := "Only " + variantLabel(s, baseline) + " was measured, so there is nothing to compare."
	if len(findings) > 0 {
		conclusion = fmt.Sprintf("Compared with %s%s, %s.",
			variantLabel(s, baseline), onCPUDriver(s.Device.Kind), strings.Join(findings, "; "))
	}

	failedTrials := 0
	for _, failure := range s.Failures {
		failedTrials += failure.Trials
	}
	if failedTrials > 0 {
		conclusion += " " + units.Count(failedTrials, "trial") + " failed."
	}
	if s.Trials < s.Planned {
		conclusion += fmt.Sprintf(" Only %d of %d trials are done.", s.Trials, s.Planned)
	}
	return conclusion
}

// onCPUDriver qualifies a conclusion, so that it cannot be quoted as a GPU measurement.
func onCPUDriver(deviceKind string) string {
	if deviceKind == deviceCPU {
		return " on the CPU driver"
	}
	return ""
}

// variantFinding completes a sentence that begins with the variant's label.
func variantFinding(s *results.Summary, variant int) string {
	byVerdict := map[string][]results.Comparison{}
	total := 0
	for _, row := range s.Rows {
		if row.Variant == variant && row.Comparison != nil {
			byVerdict[row.Comparison.Verdict] = append(byVerdict[row.Comparison.Verdict], *row.Comparison)
			total++
		}
	}
	if total == 0 {
		return "has no result to compare"
	}

	var findings []string
	for _, verdict := range keysStartingWith(byVerdict, results.Slower, results.Faster, results.Throttled) {
		comparisons := byVerdict[verdict]
		finding := verdictFinding(verdict, comparisons)
		if len(comparisons) < total {
			finding += fmt.Sprintf(" in %d of %d comparisons", len(comparisons), total)
		}
		findings = append(findings, finding)
	}
	return strings.Join(findings, " and ")
}

// verdictFinding describes comparisons that all have the same verdict.
func verdictFinding(verdict string, comparisons []results.Comparison) string {
	byRatio := func(a, b results.Comparison) int { return cmp.Compare(a.Ratio, b.Ratio) }
	fastest := slices.MinFunc(comparisons, byRatio)
	slowest := slices.MaxFunc(comparisons, byRatio)

	switch verdict {
	case results.Slower:
		return "takes " + percentRange(fastest.Ratio-1, slowest.Ratio-1) + " more time"
	case results.Faster:
		return "takes " + percentRange(1-slowest.Ratio, 1-fastest.Ratio) + " less time"
	case results.NoDifference:
		return "shows no significant difference"
	case results.Unsettled:
		return "needs more rounds"
	case results.Throttled:
		return "is throttled to " + percentRange(1/slowest.Ratio, 1/fastest.Ratio) + " of the baseline's throughput"
	}
	return "has no valid comparison"
}

// percentRange writes two fractions as "2.0% to 5.0%", or as one percentage if they round to the same.
func percentRange(low, high float64) string {
	from := formatPercent(100 * low)
	to := formatPercent(100 * high)
	if from == to {
		return from
	}
	return from + " to " + to
}
