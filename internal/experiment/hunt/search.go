package hunt

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gorun/gorun/internal/measure/stats/inference"
)

const (
	// repeats is how many more trials confirm a point.
	repeats = 3

	// Temperatures are in units of the threshold. The last stays above a measurement's noise, or
	// one lucky score would trap the search for good.
	firstTemperature = 0.2
	lastTemperature  = 0.03
	coolingRate      = 0.9

	// stalledTrialsPerDimension is how long a climb may go without a new best score.
	stalledTrialsPerDimension = 4
	// dimensionsPerMove is more than one because most dimensions do not matter, and moving only one
	// would waste most trials.
	dimensionsPerMove = 2
	// maxSkips is how many points in a row may fall in skipped regions before nothing counts as left.
	maxSkips = 10_000
)

var (
	// ErrBudgetSpent ends a search normally.
	ErrBudgetSpent = errors.New("the budget is spent")
	// ErrNoScore is for a point that cannot be measured. The search goes on.
	ErrNoScore = errors.New("the point has no score")
)

// Search looks for points whose score is over a threshold. It knows nothing of jobs or GPUs.
type Search struct {
	Space []Dimension
	// Measure gives a fresh score at each call. Any error but [ErrNoScore] ends the search.
	Measure   func(Point) (float64, error)
	Threshold float64
	Random    *rand.Rand
	// RandomOnly draws every point afresh. Tests compare annealing with it.
	RandomOnly bool

	// Anomalies holds what has been found so far.
	Anomalies []*Anomaly

	skipped []region // the anomalies, and their weaker surroundings
	err     error    // why the search has ended
}

// Run searches until Measure says that the budget is spent, or until nothing is left.
func (s *Search) Run() error {
	for s.err == nil {
		s.climb()
	}

	if errors.Is(s.err, ErrBudgetSpent) {
		return nil
	}

	return s.err
}

// score measures a point. It returns NaN where there is no score, and everywhere once the search
// has ended. Every comparison with NaN is false, so such a point is never chosen.
func (s *Search) score(p Point) float64 {
	if s.err != nil {
		return math.NaN()
	}

	score, err := s.Measure(p)
	if err == nil {
		return score
	}

	if !errors.Is(err, ErrNoScore) {
		s.err = err
	}

	return math.NaN()
}

func (s *Search) isSkipped(p Point) bool {
	return slices.ContainsFunc(s.skipped, func(r region) bool { return r.contains(p) })
}

// climb starts from the best of a few random points, and anneals until it finds an anomaly or stalls.
func (s *Search) climb() {
	var current Point

	currentScore := math.Inf(-1)
	bestScore := math.Inf(-1)
	temperature := firstTemperature
	firstCase := s.Random.IntN(1 << 16)

	lastImprovement := 0
	maxStall := stalledTrialsPerDimension * len(s.Space)

	for trial := 0; trial-lastImprovement < maxStall && s.err == nil; trial++ {
		isExploring := s.RandomOnly || trial < len(s.Space) || current == nil

		from := current
		if isExploring {
			from = nil
		}

		candidate := s.propose(from, firstCase+trial)

		score := s.score(candidate)
		if score >= s.Threshold && s.investigate(candidate) {
			return
		}

		if score > bestScore {
			bestScore = score
			lastImprovement = trial
		}

		isAccepted := score > currentScore

		if !isExploring {
			temperature = max(temperature*coolingRate, lastTemperature)
			isAccepted = isAccepted || s.acceptsDrop(currentScore-score, temperature)
		}

		if isAccepted {
			current = candidate
			currentScore = score
		}
	}
}

// acceptsDrop decides by the Metropolis rule whether to move to a point that scores lower.
func (s *Search) acceptsDrop(drop, temperature float64) bool {
	return s.Random.Float64() < math.Exp(-drop/temperature/s.Threshold)
}

// propose returns a point outside the skipped regions: near from or, if that is nil or surrounded
// by skipped regions, anywhere. If it finds none, it ends the search.
func (s *Search) propose(from Point, caseTurn int) Point {
	for skips := range maxSkips {
		var candidate Point
		if from == nil || skips > maxSkips/2 {
			candidate = s.randomPoint(caseTurn + skips)
		} else {
			candidate = s.nearbyPoint(from)
		}

		if !s.isSkipped(candidate) {
			return candidate
		}
	}

	s.err = ErrBudgetSpent

	return nil
}

// randomPoint draws each parameter at random. It takes the cases in turn, because each behaves
// differently and none should be missed.
func (s *Search) randomPoint(caseTurn int) Point {
	point := make(Point, len(s.Space))

	for i, dimension := range s.Space {
		if dimension.Name == CaseDimension {
			point[i] = caseTurn % len(dimension.Values)
		} else {
			point[i] = s.Random.IntN(len(dimension.Values))
		}
	}

	return point
}

// nearbyPoint moves a point along a few dimensions: a number by a normally distributed step, and
// anything else to another of its values.
func (s *Search) nearbyPoint(p Point) Point {
	for range dimensionsPerMove {
		i := s.Random.IntN(len(s.Space))
		count := len(s.Space[i].Values)
		value := (p[i] + 1 + s.Random.IntN(max(1, count-1))) % count

		if s.Space[i].Ordered {
			step := s.Random.NormFloat64() * float64(count) / 3
			step += math.Copysign(1, step) // at least one value
			value = min(max(p[i]+int(step), 0), count-1)
		}

		p = p.with(i, value)
	}

	return p
}

// confirm repeats a point. The trial that drew attention to it does not count, because it was
// chosen for its high score.
func (s *Search) confirm(p Point) (estimate inference.Estimate, confirmed bool) {
	var scores []float64

	for range repeats {
		score := s.score(p)
		if math.IsNaN(score) || score < s.Threshold/2 {
			return estimate, false
		}

		scores = append(scores, score)
	}

	estimate = inference.EstimateMean(scores)
	isSignificant := estimate.Interval()[0] > 0

	return estimate, estimate.Mean >= s.Threshold && isSignificant
}

// investigate follows up a point that scored over the threshold, and reports whether it is an
// anomaly, new or known.
func (s *Search) investigate(p Point) bool {
	for _, known := range s.Anomalies {
		if !known.mayExplain(s.Space, p) {
			continue
		}

		withoutCause := known.withoutCause(s.Space, p)
		if slices.Equal(withoutCause, p) {
			continue
		}

		// If the slowdown goes away with the known anomaly's cause, it is only that anomaly's edge.
		if remains := s.score(withoutCause) >= s.Threshold; !remains {
			s.skipped = append(s.skipped, known.widenedTo(s.Space, p))

			return true
		}

		p = withoutCause
	}

	estimate, confirmed := s.confirm(p)
	if !confirmed {
		return false
	}

	found := s.minimise(p, estimate)
	s.skipped = append(s.skipped, found.widenedTo(s.Space, p))

	isKnown := slices.ContainsFunc(s.Anomalies, func(known *Anomaly) bool { return known.explains(s.Space, found) })
	if !isKnown {
		s.Anomalies = append(s.Anomalies, found)
	}

	return true
}
