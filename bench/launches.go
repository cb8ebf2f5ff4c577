package main

import (
	"fmt"
	"slices"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/tests/kit"
)

const launchSteps = "4"

// launchCost shows that kernel-storm's balanced case measures launches and little else. Each figure is the best step
// of several processes, which take turns.
func launchCost(on device) {
	const rounds = 4

	reference := runBalanced(on)
	launches := float64(reference.Cases[0].Counters["launches"]) / float64(reference.Cases[0].Steps)

	samples := interleave(rounds,
		bestBalancedStep(on),
		bestBareStep(on, reference.Params, launches),
		bestBalancedStep(on, "--interposer", kit.Saboteur("LAUNCH_NS=1000")),
	)
	ours, bare, planted := slices.Min(samples[0]), slices.Min(samples[1]), slices.Min(samples[2])

	show("gorun, balanced", "%.2f ms a step, %.0f launches, %.2f µs each", ours, launches, 1000*ours/launches)
	show("the same as a graph", "%.2f ms", bestBalancedStep(on, "--graph")())

	if on == cpu {
		show("a bare C loop", "%.2f ms; gorun takes %.3f×", bare, ours/bare)
		show("with 1 µs planted in each launch", "%.2f ms, %+.2f", planted, planted-ours)
		return
	}

	show("a bare C loop", "%.2f ms; gorun takes %.3f× %s", bare, ours/bare, target("at most 1.05×", ours <= 1.05*bare))
	show("with 1 µs planted in each launch", "%.2f ms, %+.1f %s",
		planted, planted-ours, target("at least +100", planted-ours >= 100))
	besidePyTorch(ours)
}

func runBalanced(on device, flags ...string) results.Result {
	args := []string{"kernel-storm", "--case", "balanced", "--device", string(on), "--steps", launchSteps}
	return must(kit.Measure(append(args, flags...)...))
}

// bestBalancedStep measures the fastest step of one run, in milliseconds.
func bestBalancedStep(on device, flags ...string) measurement {
	return func() float64 {
		return runBalanced(on, flags...).Cases[0].MSPerStep.Min
	}
}

// bestBareStep measures the same step as a plain C loop, which must make as many launches.
func bestBareStep(on device, params map[string]any, launches float64) measurement {
	argv := []string{kit.Fixture("bare_loop"), kit.Path("native/kernels/rvq.ptx"), launchSteps}
	for _, name := range []string{"batch", "dim", "stages", "centroids"} {
		argv = append(argv, fmt.Sprint(params[name]))
	}

	return func() float64 {
		output := kit.Run(on.driverEnv(), argv...)
		if bare := figure(output, "launches"); bare != launches {
			check(fmt.Errorf("the bare loop makes %v launches a step, and gorun %v", bare, launches))
		}
		return slices.Min(figures(output, "ms"))
	}
}

func besidePyTorch(ours float64) {
	if kit.Run(nil, "python3", "-c", "import torch").Err() != nil {
		showAbsent("a plain PyTorch loop", "a python3 that imports torch")
		return
	}

	torch := figure(kit.Run(nil, "python3", kit.Path("examples/pytorch/balanced_loop.py"), "--steps", "2"), "best_ms")
	show("a plain PyTorch loop", "%.0f ms, %.1f× gorun's %s", torch, torch/ours, target("at least 5×", torch >= 5*ours))
}
