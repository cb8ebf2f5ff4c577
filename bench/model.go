package main

import (
	"os"
	"strings"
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
		show(c.Interposer, "%+.1f ns a launch (%+.1f to %+.1f), %s", *c.AddedNS, c.AddedNSCI[0], c.AddedNSCI[1], c.Verdict)
	}
	show("variables in the environment, which getenv scans", "%d", len(os.Environ()))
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
