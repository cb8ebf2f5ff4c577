// Package inference gives intervals and significance tests. It is apart from package stats so that plugins' tests,
// which use the harness, do not depend on gonum.
package inference

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/gorun/gorun/internal/measure/stats"
)

const (
	// Alpha is the significance level: the accepted chance of reporting a difference where there is none.
	Alpha = 0.05
	// power is the chance of detecting a difference of the size that [Estimate.Visible] returns.
	power = 0.8
)

// Estimate is a mean with its uncertainty, by Student's t.
type Estimate struct {
	Mean   float64
	StdErr float64 // the standard error of the mean
	DF     float64 // degrees of freedom
}

// EstimateMean estimates the mean of the population behind a sample of at least two values.
func EstimateMean(sample []float64) Estimate {
	n := float64(len(sample))
	return Estimate{
		Mean:   stats.Mean(sample),
		StdErr: stat.StdErr(stats.StdDev(sample), n),
		DF:     n - 1,
	}
}

// Minus estimates the difference from an independent estimate, by Welch's method.
func (e Estimate) Minus(other Estimate) Estimate {
	ownVariance := e.StdErr * e.StdErr
	otherVariance := other.StdErr * other.StdErr
	variance := ownVariance + otherVariance

	df := min(e.DF, other.DF)
	if variance > 0 {
		df = variance * variance / (ownVariance*ownVariance/e.DF + otherVariance*otherVariance/other.DF)
	}
	return Estimate{Mean: e.Mean - other.Mean, StdErr: math.Sqrt(variance), DF: df}
}

func (e Estimate) distribution() distuv.StudentsT {
	return distuv.StudentsT{Sigma: 1, Nu: e.DF}
}

// Interval returns the 95% confidence interval.
func (e Estimate) Interval() [2]float64 {
	margin := e.distribution().Quantile(1-Alpha/2) * e.StdErr
	return [2]float64{e.Mean - margin, e.Mean + margin}
}

// P returns the two-sided p-value for the hypothesis that the true mean is zero.
func (e Estimate) P() float64 {
	if e.Mean == 0 {
		return 1
	}
	if e.StdErr == 0 {
		return 0
	}
	return 2 * e.distribution().CDF(-math.Abs(e.Mean)/e.StdErr)
}

// Visible returns the minimum detectable effect: the smallest true mean that would be found significant four times
// in five, when this is one of the given number of comparisons.
func (e Estimate) Visible(comparisons int) float64 {
	t := e.distribution()
	critical := t.Quantile(1 - Alpha/2/float64(comparisons))
	return (critical + t.Quantile(power)) * e.StdErr
}

// Holm adjusts p-values for multiple comparisons, by the Holm-Bonferroni method. The chance that any adjusted value
// falls below Alpha without a real difference is then at most Alpha.
func Holm(pValues []float64) []float64 {
	ascending := make([]int, len(pValues))
	for i := range ascending {
		ascending[i] = i
	}
	slices.SortFunc(ascending, func(a, b int) int { return cmp.Compare(pValues[a], pValues[b]) })

	adjusted := make([]float64, len(pValues))
	highest := 0.0
	for position, i := range ascending {
		remaining := float64(len(pValues) - position)
		highest = max(highest, remaining*pValues[i])
		adjusted[i] = min(highest, 1)
	}
	return adjusted
}
