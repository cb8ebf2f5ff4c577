package hunt

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

const (
	levels      = 17 // values of each number
	firstNumber = 2  // the dimensions before it are the case and a switch
	numbers     = 6
)

// landscape is a made-up workload with a slowdown planted in a corner: one of its four cases, and
// three of its numbers near one of their ends. The slowdown grows steeply towards the corner.
type landscape struct {
	space       []Dimension
	plantedCase int
	plantedEnds map[int]int // by dimension
	height      float64
	noise       *rand.Rand
}

func newLandscape(seed uint64, height float64) landscape {
	random := rand.New(rand.NewPCG(seed, 7))
	l := landscape{
		space: []Dimension{
			{Name: CaseDimension, Values: []string{"a", "b", "c", "d"}},
			{Name: "switch", Values: []string{"false", "true"}},
		},
		plantedCase: random.IntN(4),
		plantedEnds: map[int]int{},
		height:      height,
		noise:       random,
	}

	for i := range numbers {
		l.space = append(l.space, Dimension{
			Name:    fmt.Sprint("n", i),
			Values:  make([]string, levels),
			Ordered: true,
			Default: random.IntN(levels),
		})
	}

	for _, i := range random.Perm(numbers)[:3] {
		l.plantedEnds[firstNumber+i] = random.IntN(2) * (levels - 1)
	}

	return l
}

func (l landscape) trueScore(p Point) float64 {
	if p[0] != l.plantedCase {
		return 0
	}

	distance := 0.0
	for dimension, end := range l.plantedEnds {
		distance += math.Abs(float64(p[dimension] - end))
	}

	return math.Log1p(l.height * math.Exp(-distance/4))
}

// noisyScore adds 3% of noise.
func (l landscape) noisyScore(p Point) (float64, error) {
	return l.trueScore(p) + 0.03*l.noise.NormFloat64(), nil
}

// isSolvedBy reports whether a search found one real anomaly, to which exactly the planted
// parameters matter, each at the right end.
func (l landscape) isSolvedBy(s *Search) bool {
	if len(s.Anomalies) != 1 {
		return false
	}

	found := s.Anomalies[0]
	if !found.Minimised || l.trueScore(found.Point) < s.Threshold {
		return false
	}

	for i, dimension := range l.space {
		end, isPlanted := l.plantedEnds[i]
		if found.Matters(i) != (isPlanted || dimension.Name == CaseDimension) {
			return false
		}

		if isPlanted && (!found.Within[i][end] || found.Within[i][levels-1-end]) {
			return false
		}
	}

	return true
}

// newSearch returns a search that may call measure so many times.
func newSearch(space []Dimension, seed uint64, budget int, measure func(Point) (float64, error)) *Search {
	return &Search{
		Space:     space,
		Threshold: math.Log(1.25),
		Random:    rand.New(rand.NewPCG(seed, 0)),
		Measure: func(p Point) (float64, error) {
			if budget == 0 {
				return 0, ErrBudgetSpent
			}

			budget--

			return measure(p)
		},
	}
}

func mustRun(t *testing.T, s *Search) {
	t.Helper()

	if err := s.Run(); err != nil {
		t.Fatal(err)
	}
}

func TestPlantedAnomaliesAreFoundAndMinimised(t *testing.T) {
	const (
		landscapes = 200
		budget     = 300
		easyHeight = 20 // the corner that is over the threshold is so large that chance finds it
	)

	countSolved := func(height float64, randomOnly bool) (solved int) {
		for seed := range uint64(landscapes) {
			l := newLandscape(seed, height)
			s := newSearch(l.space, seed, budget, l.noisyScore)
			s.RandomOnly = randomOnly
			mustRun(t, s)

			if l.isSolvedBy(s) {
				solved++
			}
		}

		return solved
	}

	for _, height := range []float64{1, 2, easyHeight} {
		byAnnealing := countSolved(height, false)
		byChance := countSolved(height, true)
		t.Logf("of %d peaks of %g×, annealing gets %d right and random search %d",
			landscapes, 1+height, byAnnealing, byChance)

		if byAnnealing < landscapes*9/10 {
			t.Error("annealing solves fewer than 90%")
		}

		if height < easyHeight && byAnnealing <= byChance {
			t.Error("annealing is no better than random search")
		}
	}
}

func TestNothingIsReportedWhereNothingIsPlanted(t *testing.T) {
	for seed := range uint64(100) {
		l := newLandscape(seed, 0)
		s := newSearch(l.space, seed, 400, func(Point) (float64, error) {
			if meetsAStall := l.noise.IntN(20) == 0; meetsAStall {
				return 2 * l.noise.NormFloat64(), nil
			}

			return 0.05 * l.noise.NormFloat64(), nil
		})
		mustRun(t, s)

		if len(s.Anomalies) > 0 {
			t.Errorf("seed %d: %d anomalies", seed, len(s.Anomalies))
		}
	}
}

func TestASeedFixesTheSearchAndAFoundRegionIsSkipped(t *testing.T) {
	// visit returns the points that were measured after the anomaly was found.
	visit := func() (s *Search, later []Point) {
		l := newLandscape(1, 20)
		s = newSearch(l.space, 5, 1000, func(p Point) (float64, error) {
			if len(s.Anomalies) > 0 {
				later = append(later, p)
			}

			return l.trueScore(p), nil
		})
		mustRun(t, s)

		return s, later
	}

	s, first := visit()
	_, second := visit()

	if len(s.Anomalies) != 1 || len(first) == 0 {
		t.Fatalf("%d anomalies, and %d points after them", len(s.Anomalies), len(first))
	}

	if !slices.EqualFunc(first, second, slices.Equal) {
		t.Error("two searches with one seed differ")
	}

	if slices.ContainsFunc(first, s.Anomalies[0].Within.contains) {
		t.Error("the search came back to the anomaly's region")
	}
}

func TestAnAnomalyEverywhereEndsTheSearch(t *testing.T) {
	s := newSearch(newLandscape(1, 0).space, 1, math.MaxInt, func(Point) (float64, error) { return 1, nil })
	mustRun(t, s)

	if len(s.Anomalies) != 1 || s.Anomalies[0].Matters(0) {
		t.Errorf("got %+v", s.Anomalies)
	}
}

func TestANumberMattersThoughTheEndsOfItsRangeAreRefused(t *testing.T) {
	const slowFrom = 10

	measure := func(p Point) (float64, error) {
		switch value := p[firstNumber]; {
		case value < 2 || value == levels-1:
			return 0, ErrNoScore
		case value >= slowFrom:
			return 1, nil
		default:
			return 0, nil
		}
	}

	for seed := range uint64(20) {
		s := newSearch(newLandscape(seed, 0).space, seed, 300, measure)
		mustRun(t, s)

		if len(s.Anomalies) != 1 {
			t.Fatalf("seed %d: %d anomalies", seed, len(s.Anomalies))
		}

		found := s.Anomalies[0]
		first, _ := found.Span(firstNumber)

		if first != slowFrom || found.Point[firstNumber] < slowFrom || found.Matters(firstNumber+1) {
			t.Errorf("seed %d: %+v", seed, found)
		}
	}
}
