package hunt

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gorun/gorun/internal/measure/stats"
)

const (
	repeats = 3
	// The temperature is in units of the threshold. It stays above a measurement's noise, or one
	// lucky score would hold the search for good.
	firstTemperature, lastTemperature, cooling = 0.2, 0.03, 0.9
	// patience is how many trials for each dimension a climb may go without a new best.
	patience = 4
	// If so many points in a row are skipped, little or nothing is left to search.
	mostSkips = 10_000
)

var (
	// ErrSpent ends a search whose budget is used up.
	ErrSpent = errors.New("the budget is spent")
	// ErrNoScore is for a point that cannot be measured. The search goes on.
	ErrNoScore = errors.New("the point has no score")
)

// Search looks for points whose score is over a threshold.
type Search struct {
	Space []Dimension
	// Measure gives a fresh score at each call. Any error but [ErrNoScore] ends the search.
	Measure   func(Point) (float64, error)
	Threshold float64
	Random    *rand.Rand
	// Blind draws every point afresh, as a yardstick for annealing.
	Blind bool

	Anomalies []*Anomaly
	skipped   []region // the anomalies, and their flanks
	err       error
}

// Run searches until Measure says that the budget is spent, or until nothing is left.
func (s *Search) Run() error {
	for s.err == nil {
		s.climb()
	}
	if errors.Is(s.err, ErrSpent) {
		return nil
	}
	return s.err
}

// score is NaN where there is none, and everywhere once the search has ended.
func (s *Search) score(p Point) float64 {
	if s.err != nil {
		return math.NaN()
	}
	score, err := s.Measure(p)
	if err == nil {
		return score
	} else if !errors.Is(err, ErrNoScore) {
		s.err = err
	}
	return math.NaN()
}

func (s *Search) isSkipped(p Point) bool {
	return slices.ContainsFunc(s.skipped, func(r region) bool { return r.holds(p) })
}

// climb starts from the best of a few random points, and anneals until it finds an anomaly or stalls.
func (s *Search) climb() {
	var current Point
	currentScore, best, temperature := math.Inf(-1), math.Inf(-1), firstTemperature
	shuffle := s.Random.IntN(1 << 16)
	for trial, stalled := 0, 0; stalled < patience*len(s.Space) && s.err == nil; trial, stalled = trial+1, stalled+1 {
		scouting := s.Blind || trial < len(s.Space) || current == nil
		candidate := s.draw(func(skips int) Point {
			if scouting || skips > mostSkips/2 {
				return s.anywhere(shuffle + trial + skips)
			}
			return s.near(current)
		})
		score := s.score(candidate)
		if score >= s.Threshold && s.investigate(candidate) {
			return
		}
		if score > best {
			best, stalled = score, 0
		}
		if !scouting {
			temperature = max(temperature*cooling, lastTemperature)
		}
		if score > currentScore || (!scouting && s.Random.Float64() < math.Exp((score-currentScore)/temperature/s.Threshold)) {
			current, currentScore = candidate, score
		}
	}
}

func (s *Search) draw(propose func(skips int) Point) Point {
	for skips := range mostSkips {
		if p := propose(skips); !s.isSkipped(p) {
			return p
		}
	}
	s.err = ErrSpent
	return nil
}

// anywhere takes the cases in turn, since each is a landscape of its own.
func (s *Search) anywhere(turn int) (p Point) {
	for _, d := range s.Space {
		if d.Name == CaseDimension {
			p = append(p, turn%len(d.Values))
		} else {
			p = append(p, s.Random.IntN(len(d.Values)))
		}
	}
	return p
}

// near moves two dimensions, since most do not matter and one alone would waste most trials.
func (s *Search) near(p Point) Point {
	for range 2 {
		at := s.Random.IntN(len(s.Space))
		count := len(s.Space[at].Values)
		value := (p[at] + 1 + s.Random.IntN(max(1, count-1))) % count
		if s.Space[at].Ordered {
			step := s.Random.NormFloat64() * float64(count) / 3
			value = min(max(p[at]+int(step+math.Copysign(1, step)), 0), count-1)
		}
		p = p.with(at, value)
	}
	return p
}

// confirm repeats a point. The trial that drew attention to it does not count, having been chosen for its luck.
func (s *Search) confirm(p Point) (estimate stats.Estimate, confirmed bool) {
	var scores []float64
	for range repeats {
		score := s.score(p)
		if scores = append(scores, score); !(score >= s.Threshold/2) {
			return estimate, false
		}
	}
	estimate = stats.EstimateMean(scores)
	return estimate, estimate.Mean >= s.Threshold && estimate.Interval()[0] > 0
}

// investigate reports whether the point was an anomaly, new or known.
func (s *Search) investigate(p Point) bool {
	for _, known := range s.Anomalies {
		if !known.mayExplain(s.Space, p) {
			continue
		}
		// If it goes away with the known anomaly's cause, it is only that one's flank.
		harmless := known.withoutCause(s.Space, p)
		if slices.Equal(harmless, p) {
			continue
		} else if !(s.score(harmless) >= s.Threshold) {
			s.skipped = append(s.skipped, known.widened(s.Space, p))
			return true
		}
		p = harmless
	}
	estimate, confirmed := s.confirm(p)
	if !confirmed {
		return false
	}
	found := s.minimise(p, estimate)
	s.skipped = append(s.skipped, found.widened(s.Space, p))
	if !slices.ContainsFunc(s.Anomalies, func(known *Anomaly) bool { return known.explains(s.Space, found) }) {
		s.Anomalies = append(s.Anomalies, found)
	}
	return true
}
