package main

import "fmt"

const memoryCap = "CUDA_DEVICE_MEMORY_LIMIT=4g"

// timedCall is a scenario that times one kind of driver call.
type timedCall struct {
	name     string
	unit     string // also the key that the scenario prints
	limits   []string
	scenario []string
}

var (
	launchUnderCap = timedCall{
		name:     "launch, a memory cap only",
		unit:     "ns",
		limits:   []string{memoryCap},
		scenario: []string{"time_launch"},
	}
	launchWithBurst = timedCall{
		name:     "launch, scheduled, with no ceiling",
		unit:     "ns",
		limits:   []string{memoryCap, "GORUN_GPU_BURST=1"},
		scenario: []string{"time_launch"},
	}
	launchUnderComputeLimit = timedCall{
		name:     "launch, a compute limit not reached",
		unit:     "ns",
		limits:   []string{memoryCap, "CUDA_DEVICE_SM_LIMIT=90"},
		scenario: []string{"time_launch"},
	}
	allocateAndFree = timedCall{
		name:     "allocate and free, 20,000 live buffers",
		unit:     "us",
		limits:   []string{memoryCap},
		scenario: []string{"time_allocation", "20000"},
	}
)

func (c timedCall) under(i interposer, on device) measurement {
	return func() float64 {
		return figure(i.run(on, c.limits, c.scenario...), c.unit)
	}
}

// callTimes holds a call's median time under each interposer.
type callTimes struct {
	none, optimized float64
	hami            float64 // 0 if HAMi is absent
}

func (c timedCall) measure(on device) callTimes {
	rounds := 9
	if on == cuda {
		rounds = 3
	}

	measurements := []measurement{c.under(none, on), c.under(thisBuild().optimized(), on)}
	hami, hasHAMi := realHAMi()
	if hasHAMi {
		measurements = append(measurements, c.under(hami, on))
	}

	middles := medians(rounds, measurements...)
	times := callTimes{none: middles[0], optimized: middles[1]}
	if hasHAMi {
		times.hami = middles[2]
	}
	return times
}

// interposerCalls measures what `optimized` adds to single driver calls.
func interposerCalls(on device) {
	if _, found := realHAMi(); !found {
		showAbsent("HAMi", "its library in HAMI_LIB")
	}

	showLaunch(on, launchUnderCap, 10)
	showLaunch(on, launchWithBurst, 10)
	showLaunch(on, launchUnderComputeLimit, 50)
	showAllocation(on)

	if on == cpu {
		seconds := figure(thisBuild().optimized().run(on, []string{memoryCap}, "crowd", "256"), "seconds")
		show("256 processes join", "%.2f s %s", seconds, target("under 2", seconds < 2))
	}
}

// showLaunch prints a launch's own time, and what each interposer adds to it.
// The target is for the CPU driver, since a GPU's launch varies by more than that.
func showLaunch(on device, launch timedCall, targetNS float64) {
	ns := launch.measure(on)

	verdict := ""
	if on == cpu {
		verdict = target(fmt.Sprint("under ", targetNS), ns.optimized-ns.none < targetNS)
	}
	line := fmt.Sprintf("%.1f ns; optimized %+.1f %s", ns.none, ns.optimized-ns.none, verdict)
	if ns.hami > 0 {
		line += fmt.Sprintf("; HAMi %+.1f", ns.hami-ns.none)
	}
	show(launch.name, "%s", line)
}

func showAllocation(on device) {
	us := allocateAndFree.measure(on)

	line := fmt.Sprintf("%.2f µs; optimized %.2f", us.none, us.optimized)
	if on == cuda {
		line += " " + target("within 1.25×", us.optimized <= 1.25*us.none)
	}
	if us.hami > 0 {
		line += fmt.Sprintf("; HAMi %.1f", us.hami)
	}
	show(allocateAndFree.name, "%s", line)
}
