package hunt

import (
	"math"
	"slices"

	"github.com/gorun/gorun/internal/measure/stats/inference"
)

// These are fractions of an anomaly's peak score.
const (
	// scoreTolerance is how far a score may move and still count as unchanged.
	scoreTolerance = 0.25
	// lostBelow is where the anomaly's region ends.
	lostBelow = 0.5
	// clearlyLostBelow is so low that noise cannot explain it, and it needs no second trial.
	clearlyLostBelow = 0.15
)

// minimiser finds which parameters matter to an anomaly, by varying one at a time.
type minimiser struct {
	search  *Search
	anomaly *Anomaly
	peak    float64 // the score at the anomaly's point
}

// minimise turns a confirmed point into an anomaly. If the search ends meanwhile, the anomaly is
// only that point.
func (s *Search) minimise(p Point, score inference.Estimate) *Anomaly {
	anomaly := anomalyEverywhere(s.Space, p, score)
	m := &minimiser{search: s, anomaly: anomaly, peak: score.Mean}

	var mayMatter []int

	for i, dimension := range s.Space {
		isFlat := dimension.Ordered && m.tryEnds(i)
		if !isFlat {
			mayMatter = append(mayMatter, i)
		}
	}

	for _, i := range mayMatter {
		m.findBounds(i)
	}

	if !slices.Equal(anomaly.Point, p) {
		if movedScore, confirmed := s.confirm(anomaly.Point); confirmed {
			anomaly.Score = movedScore
		} else {
			anomaly.Point = p // the simpler point does not reproduce it
		}
	}

	if s.err != nil {
		return anomalyAtPoint(s.Space, p, score)
	}

	anomaly.Minimised = true

	return anomaly
}

// anomalyEverywhere returns an anomaly whose region is the whole space, for the minimiser to narrow.
func anomalyEverywhere(space []Dimension, p Point, score inference.Estimate) *Anomaly {
	anomaly := &Anomaly{Point: p, Score: score}

	for _, dimension := range space {
		anomaly.Within = append(anomaly.Within, slices.Repeat([]bool{true}, len(dimension.Values)))
		anomaly.Scores = append(anomaly.Scores, map[int]float64{})
	}

	return anomaly
}

// anomalyAtPoint returns an anomaly whose region is only its point.
func anomalyAtPoint(space []Dimension, p Point, score inference.Estimate) *Anomaly {
	anomaly := anomalyEverywhere(space, p, score)

	for dimension, value := range p {
		clear(anomaly.Within[dimension])
		anomaly.Within[dimension][value] = true
	}

	return anomaly
}

// scoreAt returns the score with one dimension moved, or NaN in a region that an earlier anomaly explains.
func (m *minimiser) scoreAt(dimension, value int) float64 {
	if value == m.anomaly.Point[dimension] {
		return m.peak
	}

	if score, isKnown := m.anomaly.Scores[dimension][value]; isKnown {
		return score
	}

	if m.isSkipped(dimension, value) {
		return math.NaN()
	}

	moved := m.anomaly.Point.with(dimension, value)
	score := m.search.score(moved)

	// A change counts only as far as a second trial repeats it.
	switch fraction := score / m.peak; {
	case fraction > 1+scoreTolerance:
		score = min(score, m.search.score(moved))
	case fraction > clearlyLostBelow && fraction < 1-scoreTolerance:
		score = max(score, m.search.score(moved))
	}

	if !math.IsNaN(score) {
		m.anomaly.Scores[dimension][value] = score
	}

	return score
}

func (m *minimiser) isSkipped(dimension, value int) bool {
	return m.search.isSkipped(m.anomaly.Point.with(dimension, value))
}

func (m *minimiser) moveTo(dimension, value int) {
	m.anomaly.Point = m.anomaly.Point.with(dimension, value)
}

// ends returns the lowest and highest values of a number that can be measured. A workload may
// refuse the outermost.
func (m *minimiser) ends(dimension int) (low, high int) {
	isRefused := func(value int) bool {
		if value == m.anomaly.Point[dimension] || m.isSkipped(dimension, value) {
			return false
		}

		return math.IsNaN(m.scoreAt(dimension, value))
	}

	for isRefused(low) {
		low++
	}

	high = len(m.search.Space[dimension].Values) - 1
	for isRefused(high) {
		high--
	}

	return low, high
}

// tryEnds measures both ends of a number's range, and reports whether the score is flat across it.
//
// The search may have stopped on a slope, so the point moves to an end that scores much higher. If
// the score is flat, the number does not matter, and goes back to its default.
func (m *minimiser) tryEnds(dimension int) (isFlat bool) {
	isFlat = true
	low, high := m.ends(dimension)

	for _, end := range []int{low, high} {
		score := m.scoreAt(dimension, end)

		if math.Abs(score/m.peak-1) > scoreTolerance {
			isFlat = false
		}

		if score > m.peak*(1+scoreTolerance) {
			m.movePeak(dimension, end, score)
		}
	}

	defaultValue := m.search.Space[dimension].Default
	canUseDefault := defaultValue >= low && defaultValue <= high && !m.isSkipped(dimension, defaultValue)

	if isFlat && canUseDefault {
		m.moveTo(dimension, defaultValue)
	}

	return isFlat
}

// movePeak moves the anomaly's point to a higher score. The other dimensions' scores were measured
// around the old point, so they are dropped.
func (m *minimiser) movePeak(dimension, value int, score float64) {
	for other, scores := range m.anomaly.Scores {
		if other != dimension {
			clear(scores)
		}
	}

	m.recordPeak(dimension)
	m.moveTo(dimension, value)
	m.peak = score
}

func (m *minimiser) recordPeak(dimension int) {
	m.anomaly.Scores[dimension][m.anomaly.Point[dimension]] = m.peak
}

// findBounds takes the values of a dimension at which the anomaly is lost out of its region.
func (m *minimiser) findBounds(index int) {
	dimension := m.search.Space[index]
	within := m.anomaly.Within[index]
	isLost := func(value int) bool { return m.scoreAt(index, value) < m.peak*lostBelow }

	if dimension.Ordered {
		low, high := m.ends(index)
		for _, end := range []int{low, high} {
			if isLost(end) {
				excludeBeyond(within, m.anomaly.Point[index], end, isLost)
			}
		}
	} else {
		for value := range dimension.Values {
			within[value] = !isLost(value)
		}
	}

	m.recordPeak(index)

	holdsAtDefault := m.scoreAt(index, dimension.Default) > m.peak*(1-scoreTolerance)
	if holdsAtDefault && !m.anomaly.Matters(index) {
		m.moveTo(index, dimension.Default)
	}
}

// excludeBeyond bisects between a value inside the anomaly and one outside it. It takes the nearest
// value at which the anomaly is lost, and all beyond that, out of the region.
func excludeBeyond(within []bool, inside, outside int, isLost func(value int) bool) {
	for max(inside, outside)-min(inside, outside) > 1 {
		middle := (inside + outside) / 2
		if isLost(middle) {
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
