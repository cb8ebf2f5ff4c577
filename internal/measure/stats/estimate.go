package stats

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"
)

const (
	// Alpha is the chance that we allow of calling a difference where there is none.
	Alpha = 0.05
	// power is the chance with which a "smallest visible" difference would be found.
	power = 0.8
)

// Estimate is a mean with its uncertainty, by Student's t.
//
// A comparison is the Estimate of its rounds' log ratios. Within a round both variants meet the same
// machine, so drift cancels; and the difference of two like distributions is symmetric however
// skewed they are, which is what the t interval needs.
type Estimate struct {
	Mean   float64
	StdErr float64
	DF     float64
}

// EstimateMean needs at least two values.
func EstimateMean(sample []float64) Estimate {
	n := float64(len(sample))
	return Estimate{Mean(sample), StdDev(sample) / math.Sqrt(n), n - 1}
}

// Minus estimates the difference from an independent estimate, by Welch's method.
func (e Estimate) Minus(other Estimate) Estimate {
	a, b := e.StdErr*e.StdErr, other.StdErr*other.StdErr
	difference := Estimate{e.Mean - other.Mean, math.Sqrt(a + b), min(e.DF, other.DF)}
	if a+b > 0 {
		difference.DF = (a + b) * (a + b) / (a*a/e.DF + b*b/other.DF)
	}
	return difference
}

func (e Estimate) distribution() distuv.StudentsT { return distuv.StudentsT{Sigma: 1, Nu: e.DF} }

// Interval returns the 95% confidence interval.
func (e Estimate) Interval() [2]float64 {
	half := e.distribution().Quantile(1-Alpha/2) * e.StdErr
	return [2]float64{e.Mean - half, e.Mean + half}
}

// P returns the two-sided p-value of a true mean of zero.
func (e Estimate) P() float64 {
	if e.Mean == 0 {
		return 1
	} else if e.StdErr == 0 {
		return 0
	}
	return 2 * e.distribution().CDF(-math.Abs(e.Mean)/e.StdErr)
}

// Visible returns the smallest true mean that would be called a difference four times in five, as one of so many comparisons.
func (e Estimate) Visible(comparisons int) float64 {
	t := e.distribution()
	return (t.Quantile(1-Alpha/2/float64(comparisons)) + t.Quantile(power)) * e.StdErr
}

// Holm adjusts p-values, so that the chance of any false difference among those under Alpha is at most Alpha.
func Holm(ps []float64) []float64 {
	order := make([]int, len(ps))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(ps[a], ps[b]) })
	adjusted, highest := make([]float64, len(ps)), 0.0
	for position, i := range order {
		highest = min(1, max(highest, float64(len(ps)-position)*ps[i]))
		adjusted[i] = highest
	}
	return adjusted
}

// MidMean returns the mean of the middle half of a sample that is not empty.
func MidMean(sample []float64) float64 {
	cut := (len(sample) + 1) / 4
	return Mean(slices.Sorted(slices.Values(sample))[cut : len(sample)-cut])
}

// PairedLogRatio compares two runs of turns, of which those with the same index came at about the
// same time. It takes the middle half of their log ratios, so that a disturbed turn does not count.
func PairedLogRatio(ours, theirs []float64) float64 {
	turns := make([]float64, min(len(ours), len(theirs)))
	for i := range turns {
		turns[i] = math.Log(ours[i]) - math.Log(theirs[i])
	}
	return MidMean(turns)
}

// RatioOf undoes a logarithm. It keeps the ends of a hopelessly wide interval finite, since JSON has no infinity.
func RatioOf(logRatio float64) float64 {
	const largestLog = 100
	return math.Exp(min(max(logRatio, -largestLog), largestLog))
}

// Ratio returns what an estimate of a log ratio says of the ratio, and its 95% interval.
func (e Estimate) Ratio() (float64, [2]float64) {
	interval := e.Interval()
	return RatioOf(e.Mean), [2]float64{RatioOf(interval[0]), RatioOf(interval[1])}
}
