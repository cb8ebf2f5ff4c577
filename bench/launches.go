package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/gorun/gorun/tests/kit"
)

// launches shows that kernel-storm's balanced case measures launches and little else. Each figure
// is the best step of several processes, which take turns.
func launches(device string) {
	const rounds, steps = 4, "4"
	balanced := []string{"kernel-storm", "--case", "balanced", "--device", device, "--steps", steps}
	ours, bare, planted := math.Inf(1), math.Inf(1), math.Inf(1)
	var count float64
	for range rounds {
		result := must(kit.Measure(balanced...))
		ours, count = min(ours, result.Cases[0].MSPerStep.Min), float64(result.Cases[0].Counters["launches"])/float64(result.Cases[0].Steps)

		argv := []string{kit.Fixture("bare_loop"), kit.Path("native/kernels/rvq.ptx"), steps}
		for _, name := range []string{"batch", "dim", "stages", "centroids"} {
			argv = append(argv, fmt.Sprint(result.Params[name]))
		}
		output := kit.Run(driverEnv(device), argv...)
		if figures(output, "launches")[0] != count {
			fatal(fmt.Errorf("the bare loop makes %v launches a step, and gorun %v", figures(output, "launches")[0], count))
		}
		bare = min(bare, slices.Min(figures(output, "ms")))

		result = must(kit.Measure(append(balanced, "--interposer", kit.Saboteur("LAUNCH_NS=1000"))...))
		planted = min(planted, result.Cases[0].MSPerStep.Min)
	}
	graph := must(kit.Measure(append(balanced, "--graph")...)).Cases[0].MSPerStep.Min
	show("gorun, balanced", "%.2f ms a step, %.0f launches, %.2f µs each", ours, count, 1000*ours/count)
	show("the same as a graph", "%.2f ms", graph)
	if device == "cpu" {
		show("a bare C loop", "%.2f ms; gorun takes %.3f×", bare, ours/bare)
		show("with 1 µs planted in each launch", "%.2f ms, %+.2f", planted, planted-ours)
		return
	}
	show("a bare C loop", "%.2f ms; gorun takes %.3f× %s", bare, ours/bare, against("at most 1.05×", ours <= 1.05*bare))
	show("with 1 µs planted in each launch", "%.2f ms, %+.1f %s", planted, planted-ours, against("at least +100", planted-ours >= 100))
	torch := figures(kit.Run(nil, "python3", kit.Path("examples/pytorch/balanced_loop.py"), "--steps", "2"), "best_ms")[0]
	show("a plain PyTorch loop", "%.0f ms, %.1f× gorun's %s", torch, torch/ours, against("at least 5×", torch >= 5*ours))
}
