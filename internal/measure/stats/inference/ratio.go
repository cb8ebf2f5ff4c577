package inference

import (
	"math"

	"github.com/gorun/gorun/internal/measure/stats"
)

// maxLogRatio keeps the ends of a very wide interval finite, since JSON has no infinity.
const maxLogRatio = 100

// PairedLogRatio returns the typical log ratio of two series whose values with the same index were measured at about
// the same time. It averages the middle half of the pairs, so that a disturbed measurement does not count.
func PairedLogRatio(variant, baseline []float64) float64 {
	logRatios := make([]float64, min(len(variant), len(baseline)))
	for i := range logRatios {
		logRatios[i] = math.Log(variant[i]) - math.Log(baseline[i])
	}
	return stats.MidMean(logRatios)
}

// RatioOf converts a log ratio to a finite ratio.
func RatioOf(logRatio float64) float64 {
	return math.Exp(min(max(logRatio, -maxLogRatio), maxLogRatio))
}

// LogRatioOf is the reverse of [Estimate.Ratio], for the mean of a sample of at least two values.
func LogRatioOf(ratio float64, interval [2]float64, sampleSize int) Estimate {
	e := Estimate{Mean: math.Log(ratio), DF: float64(sampleSize - 1)}
	e.StdErr = math.Log(interval[1]/interval[0]) / 2 / e.distribution().Quantile(1-Alpha/2)
	return e
}

// Ratio converts an estimate of a log ratio to the ratio and its 95% confidence interval.
func (e Estimate) Ratio() (float64, [2]float64) {
	interval := e.Interval()
	return RatioOf(e.Mean), [2]float64{RatioOf(interval[0]), RatioOf(interval[1])}
}
