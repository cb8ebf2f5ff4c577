package compare

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
)

var oneCell = []results.Cell{{Workload: "w"}}

// simulation describes a made-up sweep, with one case in each cell.
type simulation struct {
	cells    []results.Cell
	variants int
	rounds   int
	// turns returns the times of a trial's turns.
	turns func(cell, variant, round int) []float64
}

func (s simulation) sweep() *archive.Sweep {
	manifest := results.Manifest{
		Rounds:   s.rounds,
		Cells:    s.cells,
		Variants: []results.Interposer{{Name: "none", Label: "none"}},
	}

	for variant := 1; variant < s.variants; variant++ {
		manifest.Variants = append(manifest.Variants, results.Interposer{Name: "x", Label: string(rune('a' + variant))})
	}

	sweep := &archive.Sweep{Manifest: manifest}

	for round := range s.rounds {
		for cell := range s.cells {
			for variant := range s.variants {
				sweep.Trials = append(sweep.Trials, s.trial(cell, variant, round))
			}
		}
	}

	return sweep
}

// trial has 1,000 launches in each step of each of two ranks.
func (s simulation) trial(cell, variant, round int) results.Trial {
	caseName := s.cells[cell].Workload
	if caseName == stormWorkload {
		caseName = stormCase
	}

	measured := results.Case{
		Name:     caseName,
		Steps:    5,
		Counters: map[string]int64{"launches": 10000},
		Ranks:    make([]results.Rank, 2),
	}

	return results.Trial{
		Round:   round,
		Cell:    cell,
		Variant: variant,
		Values:  map[string][]float64{caseName: s.turns(cell, variant, round)},
		Result:  results.Result{Cases: []results.Case{measured}},
	}
}

func (s simulation) summary() *results.Summary {
	return Summarise(s.sweep())
}

// noisyMachine drifts from round to round, has processes that differ by a skewed amount, and stalls
// one turn in twenty. trueTimes is by variant.
func noisyMachine(random *rand.Rand, skew func() float64, turns int, trueTimes ...float64) func(_, _, _ int) []float64 {
	return func(_, variant, round int) []float64 {
		drift := 1 + 0.3*math.Sin(float64(round))
		process := trueTimes[variant] * drift * (1 + skew())
		times := make([]float64, turns)

		for i := range times {
			delay := 0.05
			if isStalled := random.Float64() < 0.05; isStalled {
				delay = 5
			}

			times[i] = process * (1 + delay*random.ExpFloat64())
		}

		return times
	}
}

func TestIntervalsCoverTheTruthUnderSkewedNoise(t *testing.T) {
	const (
		sweeps      = 1500
		trueRatio   = 1.1
		minCoverage = 93.5
	)

	var random *rand.Rand

	skews := map[string]func() float64{
		"exponential": func() float64 { return 0.1 * random.ExpFloat64() },
		"lognormal":   func() float64 { return 0.05 * math.Exp(random.NormFloat64()) },
		"two speeds":  func() float64 { return 0.2 * float64(random.IntN(4)/3) },
	}

	// With few rounds, heavy tails make a t interval cautious.
	maxCoverageByRounds := map[int]float64{5: 99, 10: 97}

	for name, skew := range skews {
		for rounds, maxCoverage := range maxCoverageByRounds {
			random = rand.New(rand.NewPCG(1, 2))
			sim := simulation{oneCell, 2, rounds, noisyMachine(random, skew, 8, 1, trueRatio)}
			covered := 0

			for range sweeps {
				if ci := sim.summary().Comparisons[0].CI; ci[0] <= trueRatio && trueRatio <= ci[1] {
					covered++
				}
			}

			coverage := 100 * float64(covered) / sweeps
			t.Logf("%s, %d rounds: %.1f%%", name, rounds, coverage)

			if coverage < minCoverage || coverage > maxCoverage {
				t.Errorf("%s, %d rounds: %.1f%% of intervals cover the truth", name, rounds, coverage)
			}
		}
	}
}

func TestManyComparisonsRarelyGiveAnyFalseDifference(t *testing.T) {
	const (
		sweeps    = 300
		maxAlarms = 21 // 5% is 15; without Holm's adjustment there would be about 130
	)

	random := rand.New(rand.NewPCG(3, 4))
	skew := func() float64 { return 0.1 * random.ExpFloat64() }
	sim := simulation{slices.Repeat(oneCell, 6), 3, 10, noisyMachine(random, skew, 3, 1, 1, 1)}
	alarms := 0

	for range sweeps {
		comparisons := sim.summary().Comparisons
		if len(comparisons) != 12 {
			t.Fatalf("%d comparisons, want 12", len(comparisons))
		}

		if slices.ContainsFunc(comparisons, func(c results.Comparison) bool { return c.Significant }) {
			alarms++
		}
	}

	if alarms > maxAlarms {
		t.Errorf("%d of %d sweeps found a difference", alarms, sweeps)
	}
}

func TestTheSmallestVisibleDifferenceIsFoundFourTimesInFive(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))

	compareAt := func(trueRatio float64) results.Comparison {
		turns := func(_, variant, _ int) []float64 {
			return []float64{math.Pow(trueRatio, float64(variant)) * math.Exp(0.05*random.NormFloat64())}
		}

		return simulation{oneCell, 2, 10, turns}.summary().Comparisons[0]
	}

	var visible []float64
	for range 500 {
		visible = append(visible, compareAt(1).Visible)
	}

	trueRatio := 1 + stats.Mean(visible)
	found := 0

	for range 1000 {
		if compareAt(trueRatio).Verdict == results.Slower {
			found++
		}
	}

	if found < 730 || found > 850 {
		t.Errorf("a ratio of %.3f was found in %d of 1000 sweeps", trueRatio, found)
	}
}
