package fit

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// minLinePoints is the fewest points that test a line: any line fits two exactly.
const minLinePoints = 3

// line is time = alpha + slope × size, in microseconds and bytes.
type line struct {
	alpha, slope     float64
	minSize, maxSize float64 // of the points that it was fitted to
}

func (l line) timeAt(size float64) float64 {
	return l.alpha + l.slope*size
}

func (l line) relativeError(p point) float64 {
	return (l.timeAt(p.size) - p.time) / p.time
}

// fitLine minimises the summed relative error by iteratively reweighted least squares, and returns that sum too.
// Plain least squares would fit only the largest sizes, and any squared error would follow one slow row.
func fitLine(points []point) (fitted line, totalError float64) {
	const (
		iterations = 25
		minError   = 1e-4 // keeps the weight of a point on the line finite
	)

	sizes := make([]float64, len(points))
	times := make([]float64, len(points))
	weights := make([]float64, len(points))

	for i, p := range points {
		sizes[i] = p.size
		times[i] = p.time
		weights[i] = 1 / (p.time * p.time)
	}

	fitted = line{minSize: sizes[0], maxSize: sizes[len(sizes)-1]}

	for range iterations {
		// gonum reads weights as counts, and divides by their sum less one, so the sum must be well above one.
		floats.Scale(2/floats.Max(weights), weights)
		fitted.alpha, fitted.slope = nonNegativeRegression(sizes, times, weights)

		totalError = 0

		for i, p := range points {
			pointError := math.Abs(fitted.relativeError(p))
			totalError += pointError
			weights[i] = 1 / (p.time * p.time * max(pointError, minError))
		}
	}

	return fitted, totalError
}

// nonNegativeRegression is weighted least squares in which a coefficient that would be negative is zero.
func nonNegativeRegression(sizes, times, weights []float64) (alpha, slope float64) {
	alpha, slope = stat.LinearRegression(sizes, times, weights, false)

	switch {
	case slope <= 0 || math.IsNaN(slope):
		return stat.Mean(times, weights), 0
	case alpha < 0:
		const throughOrigin = true

		return stat.LinearRegression(sizes, times, weights, throughOrigin)
	default:
		return alpha, slope
	}
}

// curve is lines over consecutive ranges of size.
type curve []line

// lineFor returns the line that models a size.
func (c curve) lineFor(size float64) line {
	for i, l := range c[:len(c)-1] {
		if size <= boundary(l, c[i+1]) {
			return l
		}
	}

	return c[len(c)-1]
}

// boundary returns the size at which the model changes lines: where they cross, if that is between their
// ranges, or else half-way between the ranges on a log scale.
func boundary(left, right line) float64 {
	crossing := (right.alpha - left.alpha) / (left.slope - right.slope)
	if crossing >= left.maxSize && crossing < right.minSize {
		return crossing
	}

	return math.Sqrt(left.maxSize * right.minSize)
}

// isSpike reports whether a point is much slower than each of the next two sizes. More data should not go
// faster, so something disturbed that measurement, and at the end of a segment it could bend the line.
func isSpike(points []point, i int) bool {
	const margin = 1.2

	return i+2 < len(points) && points[i].time > margin*max(points[i+1].time, points[i+2].time)
}

func withoutSpikes(points []point) []point {
	var kept []point

	for i, p := range points {
		if !isSpike(points, i) {
			kept = append(kept, p)
		}
	}

	return kept
}

// fitCurve finds the best curve of each number of lines, and returns the one that the Bayesian information
// criterion prefers. The points are in order of size.
func fitCurve(points []point, maxLines int) curve {
	points = withoutSpikes(points)
	byLineCount := bestCurves(points, maxLines)

	var chosen curve

	lowest := math.Inf(1)

	for lines := 1; lines <= maxLines; lines++ {
		c, found := byLineCount[lines]
		if !found {
			continue
		}

		if score := c.informationCriterion(len(points)); chosen == nil || score < lowest {
			chosen = c.curve
			lowest = score
		}
	}

	return chosen
}

// candidate is a curve with its summed relative error.
type candidate struct {
	curve      curve
	totalError float64
}

// informationCriterion is the Bayesian one, for errors with a Laplace distribution. Lower is better.
func (c candidate) informationCriterion(points int) float64 {
	const (
		noise             = 0.002 // reducing the mean error below this does not justify another line
		parametersPerLine = 3     // two coefficients and a breakpoint
	)

	n := float64(points)

	return 2*n*math.Log(c.totalError/n+noise) + parametersPerLine*float64(len(c.curve))*math.Log(n)
}

// bestCurves returns the curve of least error for each number of lines, by dynamic programming.
func bestCurves(points []point, maxLines int) map[int]candidate {
	breaks := breakpoints(len(points))
	minPoints := min(minLinePoints, len(points))

	// best[end][n] covers the points before breaks[end] with n lines.
	best := make([]map[int]candidate, len(breaks))
	best[0] = map[int]candidate{0: {}}

	for end := 1; end < len(breaks); end++ {
		best[end] = map[int]candidate{}

		for start := 0; start < end && breaks[end]-breaks[start] >= minPoints; start++ {
			last, lastError := fitLine(points[breaks[start]:breaks[end]])

			for lines, before := range best[start] {
				totalError := before.totalError + lastError
				rival, hasRival := best[end][lines+1]

				if lines < maxLines && (!hasRival || totalError < rival.totalError) {
					best[end][lines+1] = candidate{append(slices.Clone(before.curve), last), totalError}
				}
			}
		}
	}

	return best[len(breaks)-1]
}

// breakpoints returns the indices at which a line may start or end. A long table gets evenly spaced ones,
// which bounds the time of the search.
func breakpoints(points int) []int {
	const maxBreakpoints = 40

	stride := 1 + (points-1)/maxBreakpoints

	var breaks []int
	for at := 0; at < points; at += stride {
		breaks = append(breaks, at)
	}

	return append(breaks, points)
}
