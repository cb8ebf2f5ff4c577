package hunt

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gorun/gorun/plugins/pluginpb"
)

const levels = 17

// landscape is a workload of 4 cases, 6 numbers and a switch, with a slowdown planted in a corner:
// one case, and three of the numbers near one of their ends. The slowdown grows steeply towards
// the corner, as one of cost × count does, and every trial has 3% of noise.
type landscape struct {
	space  []Dimension
	inCase int
	ends   map[int]int // by dimension
	height float64
	noise  *rand.Rand
}

func plant(seed uint64, height float64) landscape {
	random := rand.New(rand.NewPCG(seed, 7))
	l := landscape{inCase: random.IntN(4), ends: map[int]int{}, height: height, noise: random}
	l.space = []Dimension{{Name: CaseDimension, Values: []string{"a", "b", "c", "d"}}, {Name: "switch", Values: []string{"false", "true"}}}
	for i := range 6 {
		l.space = append(l.space, Dimension{Name: fmt.Sprint("n", i), Values: make([]string, levels), Ordered: true, Default: random.IntN(levels)})
	}
	for _, i := range random.Perm(6)[:3] {
		l.ends[2+i] = random.IntN(2) * (levels - 1)
	}
	return l
}

func (l landscape) truth(p Point) float64 {
	if p[0] != l.inCase {
		return 0
	}
	distance := 0.0
	for dimension, end := range l.ends {
		distance += math.Abs(float64(p[dimension] - end))
	}
	return math.Log1p(l.height * math.Exp(-distance/4))
}

func (l landscape) search(seed uint64, budget int, blind bool) *Search {
	s := &Search{Space: l.space, Threshold: math.Log(1.25), Random: rand.New(rand.NewPCG(seed, 0)), Blind: blind}
	s.Measure = func(p Point) (float64, error) {
		if budget--; budget < 0 {
			return 0, ErrSpent
		}
		return l.truth(p) + 0.03*l.noise.NormFloat64(), nil
	}
	if err := s.Run(); err != nil {
		panic(err)
	}
	return s
}

// isRight says that the search reported one anomaly, which is real, and that exactly the planted parameters matter, on the right side.
func (l landscape) isRight(s *Search) bool {
	if len(s.Anomalies) != 1 || !s.Anomalies[0].Minimised || l.truth(s.Anomalies[0].Point) < s.Threshold {
		return false
	}
	a := s.Anomalies[0]
	for i := range l.space {
		end, isPlanted := l.ends[i]
		if a.Matters(i) != (isPlanted || i == 0) || (isPlanted && (!a.Within[i][end] || a.Within[i][levels-1-end])) {
			return false
		}
	}
	return true
}

func TestPlantedAnomaliesAreFoundAndMinimised(t *testing.T) {
	const plantings, budget = 200, 300
	// The lower the peak, the smaller the corner that is over the threshold.
	for _, height := range []float64{1, 2, 20} {
		right := map[bool]int{}
		for seed := range uint64(plantings) {
			for _, blind := range []bool{false, true} {
				if l := plant(seed, height); l.isRight(l.search(seed, budget, blind)) {
					right[blind]++
				}
			}
		}
		t.Logf("of %d peaks of %g×, annealing gets %d right and random search %d", plantings, 1+height, right[false], right[true])
		if right[false] < plantings*9/10 || (height < 20 && right[false] <= right[true]) {
			t.Fail()
		}
	}
}

func TestNothingIsReportedWhereNothingIsPlanted(t *testing.T) {
	for seed := range uint64(100) {
		l := plant(seed, 0)
		s := &Search{Space: l.space, Threshold: math.Log(1.25), Random: rand.New(rand.NewPCG(seed, 0))}
		budget := 400
		s.Measure = func(Point) (float64, error) { // one trial in twenty meets a stall
			if budget--; budget < 0 {
				return 0, ErrSpent
			} else if l.noise.IntN(20) == 0 {
				return 2 * l.noise.NormFloat64(), nil
			}
			return 0.05 * l.noise.NormFloat64(), nil
		}
		if err := s.Run(); err != nil || len(s.Anomalies) > 0 {
			t.Errorf("seed %d: %v, %d anomalies", seed, err, len(s.Anomalies))
		}
	}
}

func TestASeedFixesTheSearchAndAFoundRegionIsSkipped(t *testing.T) {
	visit := func() (visited []Point, foundAt int, s *Search) {
		l := plant(1, 20)
		s = &Search{Space: l.space, Threshold: math.Log(1.25), Random: rand.New(rand.NewPCG(5, 0))}
		s.Measure = func(p Point) (float64, error) {
			if len(s.Anomalies) == 0 {
				foundAt++
			}
			if visited = append(visited, p); len(visited) == 1000 {
				return 0, ErrSpent
			}
			return l.truth(p), nil
		}
		_ = s.Run() // only the budget ends it
		return visited, foundAt, s
	}
	first, foundAt, s := visit()
	if second, _, _ := visit(); !slices.EqualFunc(first, second, slices.Equal) || len(s.Anomalies) != 1 {
		t.Fatalf("two searches differ, or there are %d anomalies", len(s.Anomalies))
	}
	if slices.ContainsFunc(first[foundAt:], s.Anomalies[0].Within.holds) {
		t.Error("it came back to the region")
	}
}

func TestAnAnomalyEverywhereEndsTheSearch(t *testing.T) {
	s := &Search{Space: plant(1, 0).space, Threshold: 0.2, Random: rand.New(rand.NewPCG(1, 0)), Measure: func(Point) (float64, error) { return 1, nil }}
	if err := s.Run(); err != nil || len(s.Anomalies) != 1 || s.Anomalies[0].Matters(0) {
		t.Errorf("%v, %+v", err, s.Anomalies)
	}
}

func TestANumberMattersThoughTheEndsOfItsRangeAreRefused(t *testing.T) {
	for seed := range uint64(20) {
		space, budget := plant(seed, 0).space, 300
		s := &Search{Space: space, Threshold: 0.2, Random: rand.New(rand.NewPCG(seed, 0)), Measure: func(p Point) (float64, error) {
			if budget--; budget < 0 {
				return 0, ErrSpent
			} else if p[2] < 2 || p[2] == levels-1 {
				return 0, ErrNoScore
			}
			return float64(p[2] / 10), nil
		}}
		if err := s.Run(); err != nil || len(s.Anomalies) != 1 {
			t.Fatalf("seed %d: %v, %d anomalies", seed, err, len(s.Anomalies))
		}
		if first, _ := s.Anomalies[0].Span(2); first != 10 || s.Anomalies[0].Point[2]/10 != 1 || s.Anomalies[0].Matters(3) {
			t.Errorf("seed %d: %+v", seed, s.Anomalies[0])
		}
	}
}

func TestLevels(t *testing.T) {
	number := func(kind pluginpb.ParamType, low, high float64) *pluginpb.Param {
		return &pluginpb.Param{Name: "n", Type: kind, Min: &low, Max: &high}
	}
	for _, c := range []struct {
		param    *pluginpb.Param
		usual    any
		narrowed string
		want     string
	}{
		{number(pluginpb.ParamType_PARAM_TYPE_INT, 0, 40), int64(5), "", "[0 1 2 4 5 8 16 32 40] 5"},
		{number(pluginpb.ParamType_PARAM_TYPE_INT, -1, 2), int64(0), "", "[-1 0 1 2] 0"},
		{number(pluginpb.ParamType_PARAM_TYPE_SIZE, 1, 1<<30), int64(1 << 20), "1k:16k", "[1024 2048 4096 8192 16384] 16384"},
		{number(pluginpb.ParamType_PARAM_TYPE_FLOAT, 0.1, 2), 0.5, "", "[0.1 0.125 0.25 0.5 1 2] 0.5"},
	} {
		d, err := dimensionOf(c.param, c.usual, c.narrowed)
		if got := fmt.Sprint(d.Values, " ", d.Values[d.Default]); err != nil || got != c.want {
			t.Errorf("%s (%v), want %s", got, err, c.want)
		}
	}
}
