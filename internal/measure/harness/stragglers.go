package harness

import (
	"slices"

	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/plugins"
)

// A collective makes every rank's step equally long, so stragglers are found by each rank's own time: what it spends
// computing, or else not communicating. There are two rules.
//
// When each rank has a GPU and a CPU to itself, its median own time is compared with its peers'.
//
// When ranks share a GPU or CPUs, their own time is mostly waiting for a turn, and neither scheduler is fair. A CPU's
// makes the medians of healthy ranks differ tenfold. A GPU's time slices settle into an order that keeps some ranks
// 10% behind in every step. So a rank is named only if even its fastest step is well behind its peers' slow steps.
// That hides small delays, so the same test is also applied to the time outside CUDA calls, which includes no waiting
// for the device, if the workload records it.
const (
	// dedicatedMargin is how many times its peers' median a straggler's median must be.
	dedicatedMargin = 1.10
	// sharedMargin is how many times its peers' slow steps a straggler's fastest step must be.
	sharedMargin = 1.25
	// slowStepQuantile defines a rank's slow steps.
	slowStepQuantile = 0.9

	// A delay under minDelayOfStep of the step does not count, however short the rank's own time is. Sharing
	// stretches the step many times over, so there a delay of significantDelayMS always counts.
	minDelayOfStep     = 0.02
	significantDelayMS = 0.5
)

// isContended reports whether any ranks share a GPU or CPUs. On the CPU driver, all ranks of a host do.
func isContended(reports []rankReport) bool {
	sharesCPUs := slices.ContainsFunc(reports, func(report rankReport) bool { return report.SharesCPUs })
	return sharesCPUs || countDevices(reports) < len(reports)
}

// stragglerDelays returns, for each rank, how many milliseconds it is late in a step, or 0 if it is not a straggler.
func stragglerDelays(reports []rankReport, stepMS float64, contended bool) []float64 {
	if len(reports) < 2 {
		return make([]float64, len(reports))
	}

	minDelayMS := minDelayOfStep * stepMS
	if !contended {
		return delaysWhenDedicated(ownTimes(reports), minDelayMS)
	}

	minDelayMS = min(minDelayMS, significantDelayMS)
	delays := delaysWhenShared(ownTimes(reports), minDelayMS)
	if times, recorded := hostTimes(reports); recorded {
		for i, delay := range delaysWhenShared(times, minDelayMS) {
			delays[i] = max(delays[i], delay)
		}
	}
	return delays
}

// delaysWhenDedicated compares medians. timesMS holds each rank's time in each step.
func delaysWhenDedicated(timesMS [][]float64, minDelayMS float64) []float64 {
	medians := quantileOfEach(timesMS, 0.5)
	peers := peersMedian(medians)

	delays := make([]float64, len(timesMS))
	for i, median := range medians {
		if median > dedicatedMargin*peers && median-peers > minDelayMS {
			delays[i] = median - peers
		}
	}
	return delays
}

// delaysWhenShared compares each rank's fastest step with its peers' slow ones. The delay that it returns is between
// fastest steps, since those include the least waiting.
func delaysWhenShared(timesMS [][]float64, minDelayMS float64) []float64 {
	fastestSteps := quantileOfEach(timesMS, 0)
	peersFastest := peersMedian(fastestSteps)
	peersSlow := peersMedian(quantileOfEach(timesMS, slowStepQuantile))

	delays := make([]float64, len(timesMS))
	for i, fastest := range fastestSteps {
		if fastest > sharedMargin*peersSlow && fastest-peersSlow > minDelayMS {
			delays[i] = fastest - peersFastest
		}
	}
	return delays
}

func quantileOfEach(ranks [][]float64, q float64) []float64 {
	quantiles := make([]float64, len(ranks))
	for i, times := range ranks {
		quantiles[i] = stats.Quantile(times, q)
	}
	return quantiles
}

// peersMedian returns the median of a straggler's peers. Leaving out any value above the middle gives the same
// median, so it leaves out the largest.
func peersMedian(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return stats.Median(sorted[:len(sorted)-1])
}

// ownTimes returns each rank's milliseconds in each step apart from its peers: the compute phase if all ranks mark
// one, and otherwise the step without its communication phase.
func ownTimes(reports []rankReport) [][]float64 {
	marksCompute := allHavePhase(reports, plugins.Compute)

	times := make([][]float64, len(reports))
	for i, report := range reports {
		if marksCompute {
			times[i] = toMilliseconds(report.Samples.PhaseNS[plugins.Compute])
			continue
		}

		own := slices.Clone(report.Samples.StepNS)
		for step, ns := range report.Samples.PhaseNS[plugins.Communication] {
			own[step] -= ns
		}
		times[i] = toMilliseconds(own)
	}
	return times
}

// hostTimes returns each rank's milliseconds outside CUDA calls in each step, if all ranks record them.
func hostTimes(reports []rankReport) (times [][]float64, recorded bool) {
	for _, report := range reports {
		metric := report.Samples.Metrics[plugins.HostTime]
		if metric.Unit != "ms" {
			return nil, false
		}
		times = append(times, metric.Values)
	}
	return times, true
}
