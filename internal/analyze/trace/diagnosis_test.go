package trace

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestDiagnosis(t *testing.T) {
	for name, c := range map[string]struct {
		want Kind
		step func(*simulated)
	}{
		"tiny kernels":                     {LaunchBound, func(s *simulated) { s.launch(500, 1.4) }},
		"tiny kernels, a mostly busy GPU":  {LaunchBound, func(s *simulated) { s.launch(500, 2.5) }},
		"matrix products":                  {ComputeBound, func(s *simulated) { s.launch(4, 10_000) }},
		"launches that block on the queue": {ComputeBound, func(s *simulated) { s.launch(500, 100) }},
		"tiny kernels behind long ones": {ComputeBound, func(s *simulated) {
			for range 10 {
				s.launch(1, 10_000)
				s.launch(100, 2)
			}
		}},
		"long collectives": {CommunicationBound, func(s *simulated) { s.launch(10, 100); s.allReduce(5000) }},
		"long copies":      {MemoryBound, func(s *simulated) { s.enqueue("cuMemcpyHtoDAsync", "gpu_memcpy", "Memcpy HtoD", 900); s.launch(1, 100) }},
		"a slow loader":    {HostBound, func(s *simulated) { s.host += 5000; s.launch(10, 100) }},
		"another tenant":   {Stalled, func(s *simulated) { s.launch(5, 100); s.gpu += 5000; s.launch(5, 100) }},
	} {
		s := newSimulated(0)
		d := summarise(t, s.run(3, func() { c.step(s) })).Diagnosis
		if d.Kind != c.want || len(d.Evidence) < 2 || len(d.Advice) == 0 {
			t.Errorf("%s: want %s, got %+v", name, c.want, d)
		}
	}
}

func TestStragglersAmongRanksThatShareAGPU(t *testing.T) {
	for seed := range uint64(20) {
		for _, planted := range [][]int{{}, {2}} {
			s := summarise(t, synchronous(seed, func(s *simulated) { s.queueDepth = 8 }, func(s *simulated, random *rand.Rand) {
				if s.host += 50 * random.Float64(); slices.Contains(planted, s.rank) {
					s.host += 2000
				}
				s.gpu = s.host + 3000*float64(s.rank) // the turns come in the same order each time
				s.launch(20, 200+800*random.Float64())
			})...)
			if !slices.Equal(s.Stragglers, planted) || (s.Diagnosis.Kind == Waiting) != (len(planted) > 0) {
				t.Errorf("seed %d: planted %v, got %+v", seed, planted, s.Lateness)
			} else if len(planted) > 0 && math.Abs(s.Lateness[0].LateUS-2000) > 100 {
				t.Errorf("seed %d: %+v", seed, s.Lateness)
			}
		}
	}
}

func TestASlowGPUIsAStraggler(t *testing.T) {
	for _, header := range []string{"", `{"device": "cuda"}`} {
		for slowdown, want := range map[float64][]int{1.05: {}, 1.3: {1}} {
			s := summarise(t, synchronous(1, func(s *simulated) { s.header, s.device = header, s.rank }, func(s *simulated, _ *rand.Rand) {
				s.launch(10, 1000*map[bool]float64{false: 1, true: slowdown}[s.rank == 1])
			})...)
			if !slices.Equal(s.Stragglers, want) {
				t.Errorf("header %q, %v times slower: %+v", header, slowdown, s.Lateness)
			}
		}
	}
}

func TestOneLateStepMakesNoStraggler(t *testing.T) {
	s := summarise(t, synchronous(1, func(*simulated) {}, func(s *simulated, _ *rand.Rand) {
		if s.rank == 3 && len(s.events) == 0 {
			s.host += 50_000
		}
		s.launch(10, 100)
	})...)
	if len(s.Stragglers) > 0 {
		t.Errorf("%+v", s.Lateness)
	}
}

func TestATraceThatReachedItsCap(t *testing.T) {
	for _, c := range []struct {
		events, steps int
		warning       string
	}{{900, 0, "of its first step"}, {2000, 1, "first 1 whole step"}, {3300, 2, "first 2 whole steps"}} {
		sim := newSimulated(0)
		s := summarise(t, sim.run(3, func() { sim.launch(500, 2) }).capped(c.events))
		r := s.Ranks[0]
		if s.Diagnosis.Kind != LaunchBound || r.Steps != c.steps || r.Launches.HostPct < 90 || !strings.Contains(s.Warnings[len(s.Warnings)-1], c.warning) {
			t.Errorf("%d events: %+v, %q", c.events, r, s.Warnings)
		}
	}
}

func TestTwoStepsNameOnlyARankThatIsFarBehind(t *testing.T) {
	for lateNS, want := range map[int64]int{16e6: 0, 100e6: 1} {
		ranks := make([]*Rank, 2)
		for i := range ranks {
			a := arrival{step: 330e6, onGPU: 20e6 + int64(i)*lateNS}
			ranks[i] = &Rank{Rank: i, arrivals: map[string]arrival{"first": a, "second": a}}
		}
		if got := findStragglers(ranks); len(got) != want {
			t.Errorf("%d ns late: %+v", lateNS, got)
		}
	}
}
