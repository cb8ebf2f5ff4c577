package compare

import (
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats/inference"
)

const (
	// minRounds is the fewest that give an interval.
	minRounds = 2

	nanosecondsPerMillisecond = 1e6
)

// newComparison sets a row's variant against the baseline. It gives a verdict only to a comparison
// that is invalid or throttled. [judge] gives the others theirs, and all of them their ratios.
func newComparison(row results.Row, baseline, variant series, paired pairedRounds) *results.Comparison {
	c := &results.Comparison{
		Cell:       row.Cell,
		Case:       row.Case,
		Baseline:   baseline.interposer.Label,
		Interposer: variant.interposer.Label,
		Model:      variant.interposer.Model || baseline.interposer.Model,
		// One side is enough: an interposer that links to the driver loads it into any process.
		WithoutCUDA: baseline.neverLoadedDriver() || variant.neverLoadedDriver(),
	}
	c.InvalidReason = invalidReason(baseline, variant, c.WithoutCUDA)

	for _, logRatio := range paired.logRatios {
		c.RoundRatios = append(c.RoundRatios, inference.RatioOf(logRatio))
	}

	hasComputeLimit := c.ComputePercent != 0 && c.ComputePercent < 100
	bothUnlimited := baseline.interposer.IsNone() && variant.interposer.IsNone()

	switch {
	case c.InvalidReason != "":
		c.Verdict = results.Void
	case hasComputeLimit && !bothUnlimited:
		c.Verdict = results.Throttled

		if baseline.interposer.IsNone() {
			setShare(c, paired)
		}
	default:
		setAddedTime(c, paired, baseline.launchesPerStep(row.Case))
	}

	return c
}

// invalidReason says why a comparison shows nothing about its interposers, or returns "".
//
// A workload that does not use CUDA may be meant for the CPU, as a new plugin is. Its comparison
// keeps its verdict, and its trials have a warning.
func invalidReason(baseline, variant series, withoutCUDA bool) string {
	switch {
	case baseline.interceptsNothing() || variant.interceptsNothing():
		return results.InterceptsNothing
	case withoutCUDA && !baseline.isWorkload():
		return results.NoCUDACall
	case baseline.bypassedInterposer() || variant.bypassedInterposer():
		return results.NotLoaded
	default:
		return ""
	}
}

// setShare gives a throttled variant's throughput as a percentage of the unlimited baseline's.
func setShare(c *results.Comparison, paired pairedRounds) {
	ratio, interval := inference.EstimateMean(paired.logRatios).Ratio()

	c.Share = new(100 / ratio)
	c.ShareCI = &[2]float64{100 / interval[1], 100 / interval[0]}
}

// setAddedTime gives the time that a variant adds to each launch, if the workload counts its launches.
func setAddedTime(c *results.Comparison, paired pairedRounds, launchesPerStep float64) {
	if launchesPerStep <= 0 {
		return
	}

	var addedNS []float64
	for _, round := range paired.rounds() {
		addedNS = append(addedNS, paired.added[round]*nanosecondsPerMillisecond/launchesPerStep)
	}

	estimate := inference.EstimateMean(addedNS)
	c.AddedNS = &estimate.Mean
	c.AddedNSCI = new(estimate.Interval())
}

// estimated is a comparison that awaits its verdict, with the estimate of its ratio's logarithm.
type estimated struct {
	comparison *results.Comparison
	logRatio   inference.Estimate
}

// judge gives each comparison its ratio and its verdict. The more comparisons a family has, the
// stronger the evidence that a difference needs.
func judge(family []estimated) {
	pValues := make([]float64, len(family))
	for i, member := range family {
		pValues[i] = member.logRatio.P()
	}

	for i, adjusted := range inference.Holm(pValues) {
		c, logRatio := family[i].comparison, family[i].logRatio

		c.P = adjusted
		c.Significant = adjusted < inference.Alpha
		c.Ratio, c.CI = logRatio.Ratio()
		c.Visible = inference.RatioOf(logRatio.Visible(len(family))) - 1

		if c.Verdict == "" {
			c.Verdict = verdictOf(c)
		}
	}
}

func verdictOf(c *results.Comparison) string {
	intervalExcludesOne := c.CI[0] > 1 || c.CI[1] < 1

	switch {
	case c.Significant && c.Ratio > 1:
		return results.Slower
	case c.Significant:
		return results.Faster
	case intervalExcludesOne:
		return results.Unsettled
	default:
		return results.NoDifference
	}
}

// isOverhead reports whether a comparison's ratio is an interposer's cost. Throttling is not a cost:
// it is what the user asked for.
func isOverhead(c results.Comparison) bool {
	return c.Verdict != results.Throttled && c.Verdict != results.Void
}
