package trace

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestStragglersAmongRanksThatShareAGPU(t *testing.T) {
	const lateUS = 2000

	for seed := range uint64(20) {
		for _, planted := range [][]int{{}, {2}} {
			s := summarise(t, synchronousJob(seed, func(s *simulated, random *rand.Rand) {
				s.queueDepth = 8
				s.hostNow += 50 * random.Float64()

				if slices.Contains(planted, s.rank) {
					s.hostNow += lateUS
				}

				s.gpuBusyUntil = s.hostNow + 3000*float64(s.rank) // the turns come in the same order each time
				s.launch(20, 200+800*random.Float64())
			})...)

			hasStraggler := len(planted) > 0
			if !slices.Equal(s.Stragglers, planted) || (s.Diagnosis.Kind == Waiting) != hasStraggler {
				t.Fatalf("seed %d: planted %v, got %+v", seed, planted, s.Lateness)
			}

			if hasStraggler && math.Abs(s.Lateness[0].LateUS-lateUS) > 100 {
				t.Errorf("seed %d: %+v, want %d µs late", seed, s.Lateness, lateUS)
			}
		}
	}
}

// jobWithSlowGPU gives each rank a GPU, and slows rank 1's.
func jobWithSlowGPU(header string, slowdown float64) []*simulated {
	return synchronousJob(1, func(s *simulated, _ *rand.Rand) {
		s.header = header
		s.device = s.rank

		kernelUS := 1000.0
		if s.rank == 1 {
			kernelUS *= slowdown
		}

		s.launch(10, kernelUS)
	})
}

func TestASlowGPUIsAStraggler(t *testing.T) {
	for _, header := range []string{"", `{"device": "cuda"}`} {
		for slowdown, want := range map[float64][]int{1.05: {}, 1.3: {1}} {
			if s := summarise(t, jobWithSlowGPU(header, slowdown)...); !slices.Equal(s.Stragglers, want) {
				t.Errorf("header %q, %v times slower: %+v", header, slowdown, s.Lateness)
			}
		}
	}
}

func TestAStragglerIsFoundWithoutStepMarks(t *testing.T) {
	for slowdown, want := range map[float64][]int{1.05: {}, 1.5: {1}} {
		ranks := jobWithSlowGPU("", slowdown)
		for _, s := range ranks {
			s.events = slices.DeleteFunc(s.events, isStepMark)
		}

		if s := summarise(t, ranks...); !slices.Equal(s.Stragglers, want) {
			t.Errorf("%v times slower: %+v", slowdown, s.Lateness)
		}
	}
}

func TestOneLateStepMakesNoStraggler(t *testing.T) {
	s := summarise(t, synchronousJob(1, func(s *simulated, _ *rand.Rand) {
		if s.rank == 3 && s.steps == 0 {
			s.hostNow += 50_000
		}

		s.launch(10, 100)
	})...)

	if len(s.Stragglers) > 0 {
		t.Errorf("%+v", s.Lateness)
	}
}

func TestTwoStepsNameOnlyARankThatIsFarBehind(t *testing.T) {
	for lateNS, want := range map[int64]int{16e6: 0, 100e6: 1} {
		ranks := make([]*Rank, 2)
		for i := range ranks {
			a := arrival{step: 330e6, ownWork: 20e6 + int64(i)*lateNS}
			ranks[i] = &Rank{Rank: i, arrivals: map[string]arrival{"first": a, "second": a}}
		}

		if got := findStragglers(ranks); len(got) != want {
			t.Errorf("%d ns late: %+v", lateNS, got)
		}
	}
}
