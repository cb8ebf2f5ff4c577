package compare

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
)

// simulate makes a sweep of one case in each cell, with value giving each turn's time.
func simulate(cells []results.Cell, variants, rounds, turns int, value func(cell, variant, round int) func() float64) *archive.Sweep {
	s := &archive.Sweep{Manifest: results.Manifest{Rounds: rounds, Cells: cells, Variants: []results.Interposer{{Name: "none", Label: "none"}}}}
	for v := 1; v < variants; v++ {
		s.Manifest.Variants = append(s.Manifest.Variants, results.Interposer{Name: "x", Label: string(rune('a' + v))})
	}
	for round := range rounds {
		for index, cell := range cells {
			name := map[bool]string{true: "balanced", false: cell.Workload}[cell.Workload == "kernel-storm"]
			for variant := range variants {
				t := results.Trial{Round: round, Cell: index, Variant: variant, Values: map[string][]float64{}}
				t.Result.Cases = []results.Case{{Name: name, Steps: 5, Counters: map[string]int64{"launches": 10000}, Ranks: make([]results.Rank, 2)}}
				for turn := value(index, variant, round); len(t.Values[name]) < turns; {
					t.Values[name] = append(t.Values[name], turn())
				}
				s.Trials = append(s.Trials, t)
			}
		}
	}
	return s
}

var oneCell = []results.Cell{{Workload: "w"}}

// noisy is a machine that drifts, whose processes differ by a skewed amount, and whose turns are sometimes stalled.
func noisy(random *rand.Rand, skew func() float64, truth ...float64) func(int, int, int) func() float64 {
	return func(_, variant, round int) func() float64 {
		process := truth[variant] * (1 + 0.3*math.Sin(float64(round))) * (1 + skew())
		return func() float64 {
			if random.Float64() < 0.05 {
				return process * (1 + 5*random.ExpFloat64())
			}
			return process * (1 + 0.05*random.ExpFloat64())
		}
	}
}

func TestIntervalsCoverTheTruthUnderSkewedNoise(t *testing.T) {
	const sweeps = 1500
	var random *rand.Rand
	for name, skew := range map[string]func() float64{
		"exponential": func() float64 { return 0.1 * random.ExpFloat64() },
		"lognormal":   func() float64 { return 0.05 * math.Exp(random.NormFloat64()) },
		"two speeds":  func() float64 { return 0.2 * float64(random.IntN(4)/3) },
	} {
		for _, rounds := range []int{5, 10} {
			highest := map[int]float64{5: 99, 10: 97}[rounds] // with few rounds, heavy tails make a t interval cautious
			random = rand.New(rand.NewPCG(1, 2))
			covered := 0
			for range sweeps {
				if c := Summarise(simulate(oneCell, 2, rounds, 8, noisy(random, skew, 1, 1.1))).Comparisons[0]; c.CI[0] <= 1.1 && 1.1 <= c.CI[1] {
					covered++
				}
			}
			coverage := 100 * float64(covered) / sweeps
			if t.Logf("%s, %d rounds: %.1f%%", name, rounds, coverage); coverage < 93.5 || coverage > highest {
				t.Errorf("%s, %d rounds: %.1f%% of intervals cover the truth", name, rounds, coverage)
			}
		}
	}
}

func TestManyComparisonsRarelyGiveAnyFalseDifference(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	alarms := 0
	for range 300 {
		s := Summarise(simulate(slices.Repeat(oneCell, 6), 3, 10, 3, noisy(random, func() float64 { return 0.1 * random.ExpFloat64() }, 1, 1, 1)))
		if slices.ContainsFunc(s.Comparisons, func(c results.Comparison) bool { return c.Significant }) {
			alarms++
		}
	}
	if alarms > 21 { // 5% is 15; without the adjustment it would be about 130
		t.Errorf("%d of 300 sweeps found a difference", alarms)
	}
}

func TestTheSmallestVisibleDifferenceIsFoundFourTimesInFive(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	run := func(truth float64) results.Comparison {
		return Summarise(simulate(oneCell, 2, 10, 1, func(_, variant, _ int) func() float64 {
			return func() float64 { return math.Pow(truth, float64(variant)) * math.Exp(0.05*random.NormFloat64()) }
		})).Comparisons[0]
	}
	var visible []float64
	for range 500 {
		visible = append(visible, run(1).Visible)
	}
	found, truth := 0, 1+stats.Mean(visible)
	for range 1000 {
		if run(truth).Verdict == results.Slower {
			found++
		}
	}
	if found < 730 || found > 850 {
		t.Errorf("%.3f was found in %d of 1000", truth, found)
	}
}

func near(got, want float64) bool { return math.Abs(got-want) < 1e-4*math.Abs(want) }

func table(values ...[]float64) func(int, int, int) func() float64 {
	return func(cell, variant, round int) func() float64 {
		return func() float64 { return values[2*cell+variant][round] }
	}
}

func TestAWorkedComparison(t *testing.T) {
	// The log ratios are 0.1, 0.2 and 0.3: t is 3.464 with two degrees of freedom, where the 97.5% point is 4.3027.
	sweep := simulate(oneCell, 2, 3, 1, table([]float64{10, 10, 10}, []float64{10 * math.Exp(0.1), 10 * math.Exp(0.2), 10 * math.Exp(0.3)}))
	c := Summarise(sweep).Comparisons[0]
	if !near(c.Ratio, 1.22140) || !near(c.CI[0], 0.95274) || !near(c.CI[1], 1.56583) || !near(c.P, 0.07418) || c.Significant || !near(*c.AddedNS, 2254.78) {
		t.Errorf("%+v, %v ns", c, *c.AddedNS)
	}
	sweep.Manifest.Higher = true
	if c := Summarise(sweep).Comparisons[0]; !near(c.Ratio, 1/1.22140) {
		t.Errorf("as a rate: %v", c.Ratio)
	}
}

func TestThrottlingIsAShareAndNotAnOverhead(t *testing.T) {
	s := Summarise(simulate([]results.Cell{{Workload: "w", ComputePercent: 25}}, 2, 2, 1, table([]float64{10, 10}, []float64{40, 40})))
	if c := s.Comparisons[0]; c.Verdict != results.Throttled || !near(*c.Share, 25) || c.AddedNS != nil || failure.Status(Gate(s.Comparisons, 0, 0.05)) != failure.StatusUndecided {
		t.Errorf("%+v", c)
	}
}

func TestInteraction(t *testing.T) {
	storm := map[string]any{"dim": 8, "graph": false}
	cells := []results.Cell{{Workload: "kernel-storm", Params: storm}, {Workload: "allreduce", Params: map[string]any{"dim": 8}}, {Workload: "combined", Params: storm}}
	for combined, exceeds := range map[float64]bool{144: false, 200: true} {
		s := Summarise(simulate(cells, 2, 3, 1, table([]float64{100, 100, 100}, []float64{133, 132, 134}, []float64{10, 10, 10}, []float64{11, 11, 11},
			[]float64{110, 110, 110}, slices.Repeat([]float64{combined}, 3))))
		if i := s.Interactions; len(i) != 1 || i[0].Exceeds != exceeds || !near(i[0].PartsMS, 34) || !near(i[0].CombinedMS, combined-110) {
			t.Errorf("%+v", i)
		}
	}
}

func TestGate(t *testing.T) {
	under, across, over := results.Comparison{CI: [2]float64{0.9, 1.049}}, results.Comparison{CI: [2]float64{1.04, 1.2}}, results.Comparison{CI: [2]float64{1.051, 1.06}}
	void := results.Comparison{CI: under.CI, Verdict: results.Void}
	for _, c := range []struct {
		comparisons   []results.Comparison
		missing, want int
	}{
		{[]results.Comparison{under, under}, 0, 0},
		{[]results.Comparison{under, across}, 0, 3},
		{[]results.Comparison{across, over}, 1, 1},
		{[]results.Comparison{under}, 1, 3},
		{[]results.Comparison{under, void}, 0, 3},
		{nil, 0, 3},
	} {
		if err := Gate(c.comparisons, c.missing, 0.05); failure.Status(err) != c.want {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestCompareUsesRatiosWithinEachSweep(t *testing.T) {
	before := Summarise(simulate(oneCell, 2, 3, 1, table([]float64{10, 10, 10}, []float64{11, 11.01, 10.99})))
	for slower, verdict := range map[float64]string{1: results.NoDifference, 1.2: results.Slower} {
		after := Summarise(simulate(oneCell, 2, 3, 1, table([]float64{30, 30, 30}, []float64{33 * slower, 33.03 * slower, 32.97 * slower})))
		after.Device.Name = "another GPU"
		if changes := Compare(before, after); !near(changes.Comparisons[0].Ratio, slower) || changes.Comparisons[0].Verdict != verdict || len(changes.Warnings) != 1 {
			t.Errorf("%+v", changes)
		}
	}
}
