package main

// collectivesUnderALimit measures two ranks that meet after every step, at a compute limit of 25.
func collectivesUnderALimit(on device) {
	if on == cuda {
		showAbsent("two ranks with a device each", "the CPU driver")
		return
	}

	const rounds = 3
	for _, layout := range []string{"two-gpus", "two-nodes"} {
		steps := medians(rounds, collectiveStep(layout, 0), collectiveStep(layout, 25))
		percent := 100 * steps[0] / steps[1]
		show(layout+" at a limit of 25", "%.1f%% of their unlimited speed %s", percent, target("18%", percent >= 18))
	}
}

// collectiveStep measures the milliseconds of a step.
func collectiveStep(layout string, limit float64) measurement {
	env := []string{"GORUN_CPU_DEVICES=2", computeLimit(limit)}
	return func() float64 {
		return figure(thisBuild().optimized().run(cpu, env, "collectives", layout, "10"), "ms")
	}
}
