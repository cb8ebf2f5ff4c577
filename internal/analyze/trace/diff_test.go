package trace

import (
	"math"
	"strings"
	"testing"
)

func compare(t *testing.T, a, b *simulated) *Diff {
	t.Helper()
	d, err := Compare(save(t, a), save(t, b), Options{Top: 5})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func storm(steps, launches int, kernelUS, interposerUS float64) *simulated {
	s := newSimulated(0)
	s.interposer = interposerUS
	return s.run(steps, func() { s.launch(launches, kernelUS) })
}

func TestAnInterposersTimeLandsOnOurLaunchSpan(t *testing.T) {
	skewed := newSimulated(0)
	skewed.interposer, skewed.skew = 1.1, -1.3
	for name, c := range map[string]struct {
		a, b *simulated
		per  string
	}{
		"traces of different lengths": {storm(3, 500, 2, 0.1), storm(6, 500, 2, 1.1), PerStep},
		"cut inside the first step":   {storm(3, 500, 2, 0.1).capped(1200), storm(3, 500, 2, 1.1).capped(700), PerLaunch},
		"only one cut":                {storm(3, 500, 2, 0.1), storm(3, 500, 2, 1.1).capped(700), PerLaunch},
		"CUPTI's clock is early":      {storm(3, 500, 2, 0.1), skewed.run(3, func() { skewed.launch(500, 2) }), PerStep},
	} {
		d := compare(t, c.a, c.b)
		top := d.Changes[0]
		if d.Per != c.per || d.Verdict.Place != LaunchCalls || d.Verdict.Name != "gorun::cuLaunchKernel" || top.Name != d.Verdict.Name ||
			math.Abs(top.B.SelfPerCallUS-top.A.SelfPerCallUS-1) > 0.01 || !strings.Contains(d.Verdict.Summary, "The added time is in launch calls") {
			t.Errorf("%s: %+v", name, d)
		}
		if c.per == PerStep && (len(d.CountChanges) > 0 || top.B.Count != 500) {
			t.Errorf("%s: %+v", name, d.CountChanges)
		}
	}
}

func TestVerdicts(t *testing.T) {
	for name, c := range map[string]struct {
		a, b  *simulated
		place Place
		words string
	}{
		"the same":                            {storm(3, 500, 2, 0.1), storm(5, 500, 2, 0.1), "", "about the same"},
		"slower kernels":                      {storm(3, 5, 1000, 0.1), storm(3, 5, 1500, 0.1), Kernels, "from 1.00 ms to 1.50 ms"},
		"slower kernels, and a full queue":    {storm(3, 900, 100, 0.1), storm(3, 900, 150, 0.1), Kernels, "added time"},
		"a cheaper interposer":                {storm(3, 500, 2, 2), storm(3, 500, 2, 0.1), LaunchCalls, "saved time"},
		"more launches":                       {storm(3, 500, 1, 0.1), storm(3, 800, 1, 0.1), LaunchCalls, "from 500 to 800 a step"},
		"an interposer hidden by the kernels": {storm(3, 50, 100, 0.1), storm(3, 50, 100, 10), LaunchCalls, "about the same"},
	} {
		if v := compare(t, c.a, c.b).Verdict; v.Place != c.place || !strings.Contains(v.Summary, c.words) {
			t.Errorf("%s: %+v", name, v)
		}
	}
}

func TestTheHostsPlacesAddUpToTheStep(t *testing.T) {
	s := newSimulated(0)
	d := compare(t, storm(3, 10, 2, 0.1), s.run(3, func() { s.host += 70; s.launch(10, 50); s.allReduce(100) }))
	sum, collectiveCalls := 0.0, 0.0
	for _, p := range d.Places {
		if !p.Place.OnGPU() {
			sum += p.BUS
		}
		if p.Place == CollectiveCalls {
			collectiveCalls = p.BUS
		}
	}
	if math.Abs(sum-d.B.TimeUS) > 0.05 || math.Abs(collectiveCalls-3.1) > 0.01 {
		t.Errorf("%v, in a step of %v", d.Places, d.B.TimeUS)
	}
}
