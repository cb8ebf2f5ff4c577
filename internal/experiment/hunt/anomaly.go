package hunt

import (
	"slices"

	"github.com/gorun/gorun/internal/measure/stats/inference"
)

// Anomaly is a confirmed point, and the region around it.
type Anomaly struct {
	// Point reproduces it. The parameters that do not matter are at their defaults.
	Point Point
	Score inference.Estimate
	// Minimised is false if the search ended first. The region is then only the point.
	Minimised bool
	// Within says, for each dimension, at which values half of the score or more remains.
	Within region
	// Scores holds, for each dimension, the scores that were measured along it, by value.
	Scores []map[int]float64
}

// Matters reports whether the anomaly depends on a dimension.
func (a *Anomaly) Matters(dimension int) bool {
	return slices.Contains(a.Within[dimension], false)
}

// Span returns the first and the last of a dimension's values that are within the anomaly.
func (a *Anomaly) Span(dimension int) (first, last int) {
	first = slices.Index(a.Within[dimension], true)

	for value, isWithin := range a.Within[dimension] {
		if isWithin {
			last = value
		}
	}

	return first, last
}

// mayExplain reports whether a point could be on the anomaly's edge: it has the right case and
// choices, whatever its numbers are.
func (a *Anomaly) mayExplain(space []Dimension, p Point) bool {
	for i, dimension := range space {
		if !dimension.Ordered && !a.Within[i][p[i]] {
			return false
		}
	}

	return a.Minimised
}

// withoutCause moves each number that is outside the anomaly's bounds as far from them as it goes.
func (a *Anomaly) withoutCause(space []Dimension, p Point) Point {
	for i, dimension := range space {
		if !dimension.Ordered {
			continue
		}

		first, last := a.Span(i)

		switch {
		case p[i] < first:
			p = p.with(i, 0)
		case p[i] > last:
			p = p.with(i, len(dimension.Values)-1)
		}
	}

	return p
}

// explains reports whether another anomaly is only this one's edge: it is no stronger, and every
// parameter that is known to matter to it matters to this one too, at overlapping values.
func (a *Anomaly) explains(space []Dimension, other *Anomaly) bool {
	for i := range space {
		if !other.Minimised || !other.Matters(i) {
			continue
		}

		first, last := other.Span(i)
		overlaps := slices.Contains(a.Within[i][first:last+1], true)

		if !a.Matters(i) || !overlaps {
			return false
		}
	}

	isNoStronger := other.Score.Mean < a.Score.Mean*(1+scoreTolerance)

	return isNoStronger && a.mayExplain(space, other.Point)
}

// widenedTo returns the anomaly's region, stretched until it contains the point.
func (a *Anomaly) widenedTo(space []Dimension, p Point) region {
	wider := make(region, len(space))

	for i, dimension := range space {
		wider[i] = slices.Clone(a.Within[i])
		wider[i][p[i]] = true

		if !dimension.Ordered {
			continue
		}

		first, last := a.Span(i)
		for value := min(first, p[i]); value <= max(last, p[i]); value++ {
			wider[i][value] = true
		}
	}

	return wider
}
