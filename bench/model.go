package main

import (
	"os"
	"strings"

	"github.com/gorun/gorun/tests/kit"
)

// modelCosts measures what each of the old HAMi's costs adds to a launch, against `hami-model` with none of them.
func modelCosts(on device) {
	if on != cpu {
		show("skipped", "a GPU's launches vary by more than these costs")
		return
	}

	// With one point of one dimension, a step holds nothing but its launches.
	summary := sweep(on, "kernel-storm", "--case", "balanced", "--param", "batch=1", "--param", "dim=1",
		"--gpu-memory", "1g", "--interposer", strings.Join(modelVariants(), ","))
	for _, c := range summary.Comparisons {
		show(c.Interposer, "%+.1f ns a launch (%+.1f to %+.1f), %s",
			*c.AddedNS, c.AddedNSCI[0], c.AddedNSCI[1], c.Verdict)
	}
	show("variables in the environment, which getenv scans", "%d", len(os.Environ()))

	showPyTorchStep()
}

// showPyTorchStep replays the driver calls of a PyTorch step, under the model and under the library that it models.
func showPyTorchStep() {
	library := os.Getenv("HAMI_OLD_LIB")
	if library == "" {
		return
	}

	variants := "none,hami-model,hami:lib=" + library + ":as=the real old HAMi"
	summary := sweep(cpu, "--gpu-memory", "1g", "--interposer", variants, "--metric", `step_ms=(\S+)`,
		"--", kit.Fixture("limits"), "pytorch_step", "50")
	for _, c := range summary.Comparisons {
		show(c.Interposer+", on a PyTorch step's calls", "%.1f× (%.1f to %.1f)", c.Ratio, c.CI[0], c.CI[1])
	}
}

func modelVariants() []string {
	variants := []string{"hami-model:costs=none:as=nothing"}
	for _, cost := range []string{"getenv", "slots", "clock", "limiter", "devicecount", "all"} {
		variants = append(variants, "hami-model:costs="+cost+":as="+cost)
	}

	if library := os.Getenv("HAMI_OLD_LIB"); library != "" {
		variants = append(variants, "hami:lib="+library+":as=the real old HAMi")
	} else {
		showAbsent("the real old HAMi", "its library in HAMI_OLD_LIB")
	}

	if _, found := realHAMi(); found {
		variants = append(variants, "hami:as=the real HAMi")
	} else {
		showAbsent("the real HAMi", "its library in HAMI_LIB")
	}
	return variants
}
