package hunt

import (
	"maps"
	"math"
	"slices"

	"github.com/gorun/gorun/internal/measure/stats"
)

// A score that changes by less than this part of itself has not changed.
const flat = 0.25

// Anomaly is a confirmed point, and the region around it.
type Anomaly struct {
	// Point reproduces it, with the parameters that do not matter at their defaults.
	Point Point
	Score stats.Estimate
	// Minimised is false if the search ended first.
	Minimised bool
	// Within says, for each dimension, at which values half of the score or more remains.
	Within region
	// Scores holds those measured along each dimension, by value.
	Scores []map[int]float64
}

// Matters reports whether the anomaly depends on a dimension.
func (a *Anomaly) Matters(dimension int) bool { return slices.Contains(a.Within[dimension], false) }

// Span returns the first and the last of a dimension's values that are within it.
func (a *Anomaly) Span(dimension int) (first, last int) {
	within := a.Within[dimension]
	first = slices.Index(within, true)
	for value := first; value < len(within); value++ {
		if within[value] {
			last = value
		}
	}
	return first, last
}

func (a *Anomaly) mayExplain(space []Dimension, p Point) bool {
	for i, d := range space {
		if !d.Ordered && !a.Within[i][p[i]] {
			return false
		}
	}
	return a.Minimised
}

// withoutCause moves each number that is outside the anomaly's bounds as far from them as it goes.
func (a *Anomaly) withoutCause(space []Dimension, p Point) Point {
	for i, d := range space {
		if first, last := a.Span(i); d.Ordered && p[i] < first {
			p = p.with(i, 0)
		} else if d.Ordered && p[i] > last {
			p = p.with(i, len(d.Values)-1)
		}
	}
	return p
}

// explains reports whether another anomaly is this one's flank: it is weaker, and no other parameter is known to matter to it.
func (a *Anomaly) explains(space []Dimension, other *Anomaly) bool {
	for i := range space {
		if first, last := other.Span(i); other.Minimised && other.Matters(i) && (!a.Matters(i) || !slices.Contains(a.Within[i][first:last+1], true)) {
			return false
		}
	}
	return a.mayExplain(space, other.Point) && other.Score.Mean < a.Score.Mean*(1+flat)
}

// widened returns the anomaly's region, stretched until it holds the point.
func (a *Anomaly) widened(space []Dimension, p Point) (wider region) {
	for i, d := range space {
		first, last := a.Span(i)
		wider = append(wider, slices.Clone(a.Within[i]))
		for value := min(first, p[i]); d.Ordered && value <= max(last, p[i]); value++ {
			wider[i][value] = true
		}
		wider[i][p[i]] = true
	}
	return wider
}

// minimiser varies one dimension of an anomaly at a time.
type minimiser struct {
	*Search
	*Anomaly
	peak float64 // the score at the anomaly's point
}

func (s *Search) minimise(p Point, score stats.Estimate) *Anomaly {
	found := &Anomaly{Point: p, Score: score}
	a := &Anomaly{Point: p, Score: score}
	for i, d := range s.Space {
		found.Within = append(found.Within, make([]bool, len(d.Values)))
		found.Within[i][p[i]] = true
		a.Within, a.Scores = append(a.Within, slices.Repeat([]bool{true}, len(d.Values))), append(a.Scores, map[int]float64{})
	}
	found.Scores = make([]map[int]float64, len(p))

	m := &minimiser{s, a, score.Mean}
	var uneven []int
	for i, d := range s.Space {
		if !d.Ordered || !m.ascend(i) {
			uneven = append(uneven, i)
		}
	}
	for _, i := range uneven {
		m.bound(i)
	}
	if !slices.Equal(a.Point, p) {
		var confirmed bool
		if a.Score, confirmed = s.confirm(a.Point); !confirmed {
			a.Point, a.Score = p, score // the simpler point lost it
		}
	}
	if s.err != nil {
		return found
	}
	a.Minimised = true
	return a
}

// at returns the score with one dimension moved. What an earlier anomaly explains has none.
func (m *minimiser) at(dimension, value int) float64 {
	moved := m.Point.with(dimension, value)
	if value == m.Point[dimension] {
		return m.peak
	} else if score, known := m.Scores[dimension][value]; known {
		return score
	} else if m.isSkipped(moved) {
		return math.NaN()
	}
	score := m.score(moved)
	// A change counts only as far as it repeats, unless the anomaly is plainly gone.
	if part := score / m.peak; part > 1+flat {
		score = min(score, m.score(moved))
	} else if part > 0.15 && part < 1-flat {
		score = max(score, m.score(moved))
	}
	if !math.IsNaN(score) {
		m.Scores[dimension][value] = score
	}
	return score
}

// ends returns the lowest and highest values of a number that have a score, since a workload may refuse the outermost.
func (m *minimiser) ends(dimension int) []int {
	low, high := 0, len(m.Space[dimension].Values)-1
	unscored := func(value int) bool {
		return value != m.Point[dimension] && !m.isSkipped(m.Point.with(dimension, value)) && math.IsNaN(m.at(dimension, value))
	}
	for unscored(low) {
		low++
	}
	for unscored(high) {
		high--
	}
	return []int{low, high}
}

// ascend tries both ends of a number's range, and moves the point to one that is much worse, since
// the search may have stopped on a flank. If neither differs, the number is set to its default.
func (m *minimiser) ascend(dimension int) (isFlat bool) {
	isFlat = true
	ends := m.ends(dimension)
	for _, end := range ends {
		score := m.at(dimension, end)
		if isFlat = isFlat && !(math.Abs(score/m.peak-1) > flat); score > m.peak*(1+flat) {
			for other := range m.Scores {
				if other != dimension { // they were measured at the old point
					clear(m.Scores[other])
				}
			}
			m.Scores[dimension][m.Point[dimension]] = m.peak
			m.Point, m.peak = m.Point.with(dimension, end), score
		}
	}
	// An anomaly in the middle of the range would show at the ends.
	if usual := m.Space[dimension].Default; isFlat && usual >= ends[0] && usual <= ends[1] && !m.isSkipped(m.Point.with(dimension, usual)) {
		m.Point = m.Point.with(dimension, usual)
	}
	return isFlat
}

// bound finds the values of a dimension at which the anomaly is lost.
func (m *minimiser) bound(dimension int) {
	d, within := m.Space[dimension], m.Within[dimension]
	lost := func(value int) bool { return m.at(dimension, value) < m.peak/2 }
	if d.Ordered {
		for _, end := range m.ends(dimension) {
			if lost(end) {
				clearBeyond(within, m.Point[dimension], end, lost)
			}
		}
	} else {
		for value := range d.Values {
			within[value] = !lost(value)
		}
	}
	m.Scores[dimension][m.Point[dimension]] = m.peak
	if atDefault := m.at(dimension, d.Default); !m.Matters(dimension) && atDefault > m.peak*(1-flat) {
		m.Point = m.Point.with(dimension, d.Default)
	}
}

// clearBeyond bisects for the nearest value at which the anomaly is lost, and takes it and all past it out of the region.
func clearBeyond(within []bool, inside, outside int, lost func(value int) bool) {
	for max(inside-outside, outside-inside) > 1 {
		if middle := (inside + outside) / 2; lost(middle) {
			outside = middle
		} else {
			inside = middle
		}
	}
	if outside < inside {
		clear(within[:outside+1])
	} else {
		clear(within[outside:])
	}
}

// measuredValues returns those of a dimension that have a score, in order.
func (a *Anomaly) measuredValues(dimension int) []int {
	return slices.Sorted(maps.Keys(a.Scores[dimension]))
}
