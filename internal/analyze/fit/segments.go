package fit

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// Two points would fit any line exactly, and so say nothing of it.
const leastPoints = 3

// line is time = alpha + slope × size, over the sizes from first to last.
type line struct {
	alpha, slope float64
	first, last  float64
}

func (l line) at(size float64) float64 { return l.alpha + l.slope*size }

func (l line) relativeError(p point) float64 { return (l.at(p.size) - p.time) / p.time }

// fitLine minimises the summed relative error, by reweighted least squares, with neither coefficient negative.
// Plain least squares would heed only the largest sizes, and squares of any kind would chase one slow row.
func fitLine(points []point) (l line, sum float64) {
	const rounds, smallError = 25, 1e-4
	sizes, times, weights := make([]float64, len(points)), make([]float64, len(points)), make([]float64, len(points))
	for i, p := range points {
		sizes[i], times[i], weights[i] = p.size, p.time, 1/(p.time*p.time)
	}
	l.first, l.last = sizes[0], sizes[len(sizes)-1]
	for range rounds {
		// gonum takes weights for counts, and divides by their sum less one.
		for i, scale := 0, 2/slices.Max(weights); i < len(weights); i++ {
			weights[i] *= scale
		}
		if l.alpha, l.slope = stat.LinearRegression(sizes, times, weights, false); !(l.slope > 0) {
			l.alpha, l.slope = stat.Mean(times, weights), 0
		} else if l.alpha < 0 {
			l.alpha, l.slope = stat.LinearRegression(sizes, times, weights, true)
		}
		sum = 0
		for i, p := range points {
			miss := math.Abs(l.relativeError(p))
			sum, weights[i] = sum+miss, 1/(p.time*p.time*max(miss, smallError))
		}
	}
	return l, sum
}

// curve is lines over consecutive ranges of size.
type curve []line

// lineFor returns the line for a size. Between two ranges it changes where the lines cross, or else half-way.
func (c curve) lineFor(size float64) line {
	for i, l := range c[:len(c)-1] {
		next := c[i+1]
		change := (next.alpha - l.alpha) / (l.slope - next.slope)
		if !(change >= l.last && change < next.first) {
			change = math.Sqrt(l.last * next.first)
		}
		if size <= change {
			return l
		}
	}
	return c[len(c)-1]
}

// isSpike reports whether a row is much slower than each of the next two sizes. More data should not go faster,
// so something disturbed it, and at the end of a segment it could bend the line.
func isSpike(points []point, i int) bool {
	const margin = 1.2
	return i+2 < len(points) && points[i].time > margin*max(points[i+1].time, points[i+2].time)
}

func withoutSpikes(points []point) (kept []point) {
	for i, p := range points {
		if !isSpike(points, i) {
			kept = append(kept, p)
		}
	}
	return kept
}

// fitCurve finds the best breaks for each number of lines, by dynamic programming, and then the number that the
// Bayesian information criterion prefers. The points are in order of size.
func fitCurve(points []point, mostLines int) curve {
	const mostBreaks, noise = 40, 0.002 // errors below the noise earn no further line
	points = withoutSpikes(points)
	var breaks []int
	for at := 0; at < len(points); at += 1 + (len(points)-1)/mostBreaks {
		breaks = append(breaks, at)
	}
	breaks = append(breaks, len(points))
	type candidate struct {
		curve curve
		sum   float64
	}
	// best[end][n] covers the points before breaks[end] with n lines.
	best := make([]map[int]candidate, len(breaks))
	best[0] = map[int]candidate{0: {}}
	for end := 1; end < len(breaks); end++ {
		best[end] = map[int]candidate{}
		for start := 0; start < end && breaks[end]-breaks[start] >= min(leastPoints, len(points)); start++ {
			l, sum := fitLine(points[breaks[start]:breaks[end]])
			for n, before := range best[start] {
				if rival, has := best[end][n+1]; n < mostLines && (!has || before.sum+sum < rival.sum) {
					best[end][n+1] = candidate{append(slices.Clone(before.curve), l), before.sum + sum}
				}
			}
		}
	}
	var chosen curve
	count, lowest := float64(len(points)), math.Inf(1)
	for n := 1; n <= mostLines; n++ {
		const parameters = 3 // two coefficients and a break
		c, has := best[len(breaks)-1][n]
		if score := 2*count*math.Log(c.sum/count+noise) + parameters*float64(n)*math.Log(count); has && (chosen == nil || score < lowest) {
			chosen, lowest = c.curve, score
		}
	}
	return chosen
}
