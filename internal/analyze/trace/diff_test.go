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

func TestAnInterposersTimeLandsOnGorunsLaunchSpan(t *testing.T) {
	const launches = 500

	plain := func() *simulated { return launchStorm(3, launches, 2, 0.1) }
	interposed := func(steps int) *simulated { return launchStorm(steps, launches, 2, 1.1) }

	skewed := newSimulated(0)
	skewed.interposerUS = 1.1
	skewed.clockSkewUS = -1.3
	skewed.run(3, func(s *simulated) { s.launch(launches, 2) })

	cases := map[string]struct {
		a, b *simulated
		per  string
	}{
		"traces of different lengths": {plain(), interposed(6), PerStep},
		"cut inside the first step":   {plain().capped(1200), interposed(3).capped(700), PerLaunch},
		"only one cut":                {plain(), interposed(3).capped(700), PerLaunch},
		"CUPTI's clock is early":      {plain(), skewed, PerStep},
	}

	for name, c := range cases {
		d := compare(t, c.a, c.b)

		v := d.Verdict
		blamesLaunches := v.Place == LaunchCalls && strings.Contains(v.Summary, "The added time is in launch calls")

		if d.Per != c.per || !blamesLaunches || v.Name != "gorun::cuLaunchKernel" {
			t.Errorf("%s: per %s, %+v", name, d.Per, v)
		}

		top := d.Changes[0]
		if addedUS := top.B.SelfPerCallUS - top.A.SelfPerCallUS; top.Name != v.Name || math.Abs(addedUS-1) > 0.01 {
			t.Errorf("%s: the top change is %+v", name, top)
		}

		if c.per == PerStep && (len(d.CountChanges) > 0 || top.B.Count != launches) {
			t.Errorf("%s: counts changed: %+v", name, d.CountChanges)
		}
	}
}

func TestVerdicts(t *testing.T) {
	storm := func(launches int, kernelUS, interposerUS float64) *simulated {
		return launchStorm(3, launches, kernelUS, interposerUS)
	}

	cases := map[string]struct {
		a, b  *simulated
		place Place
		words string
	}{
		"the same":                     {storm(500, 2, 0.1), launchStorm(5, 500, 2, 0.1), "", "about the same"},
		"slower kernels":               {storm(5, 1000, 0.1), storm(5, 1500, 0.1), Kernels, "from 1.00 ms to 1.50 ms"},
		"slower kernels, a full queue": {storm(900, 100, 0.1), storm(900, 150, 0.1), Kernels, "added time"},
		"a cheaper interposer":         {storm(500, 2, 2), storm(500, 2, 0.1), LaunchCalls, "saved time"},
		"more launches":                {storm(500, 1, 0.1), storm(800, 1, 0.1), LaunchCalls, "from 500 to 800 a step"},
		"kernels hide an interposer":   {storm(50, 100, 0.1), storm(50, 100, 10), LaunchCalls, "about the same"},
	}

	for name, c := range cases {
		if v := compare(t, c.a, c.b).Verdict; v.Place != c.place || !strings.Contains(v.Summary, c.words) {
			t.Errorf("%s: %+v", name, v)
		}
	}
}

func TestTheHostsPlacesAddUpToTheStep(t *testing.T) {
	d := compare(t, launchStorm(3, 10, 2, 0.1), newSimulated(0).run(3, func(s *simulated) {
		s.hostNow += 70
		s.launch(10, 50)
		s.allReduce(100)
	}))

	var hostUS, collectiveCallsUS float64

	for _, p := range d.Places {
		if !p.Place.OnGPU() {
			hostUS += p.BUS
		}

		if p.Place == CollectiveCalls {
			collectiveCallsUS = p.BUS
		}
	}

	if math.Abs(hostUS-d.B.TimeUS) > 0.05 || math.Abs(collectiveCallsUS-3.1) > 0.01 {
		t.Errorf("%v, in a step of %v", d.Places, d.B.TimeUS)
	}
}
