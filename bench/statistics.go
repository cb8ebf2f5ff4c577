package main

import (
	"os"

	"github.com/gorun/gorun/internal/results"
	"github.com/gorun/gorun/tests/kit"
)

// sweep runs one in a directory that is then removed.
func sweep(device string, args ...string) results.Summary {
	dir := must(os.MkdirTemp("", "gorun-bench-"))
	defer os.RemoveAll(dir)
	return must(kit.Decode[results.Summary](append([]string{"sweep", "--device", device, "--out", dir, "--json"}, args...)...))
}

// statistics checks verdicts on real sweeps whose truth is known.
func statistics(device string) {
	if device != "cpu" {
		show("skipped", "it takes 110 sweeps, so it is for the CPU driver")
		return
	}
	different := 0
	for range 100 {
		if sweep(device, "kernel-storm", "--case", "balanced", "--interposer", "none,none", "--rounds", "5", "--duration", "30ms").Comparisons[0].Significant {
			different++
		}
	}
	show("a variant against itself, 100 short sweeps", "called different in %d %s", different, against("at most 9", different <= 9))
	found, covered := 0, 0
	for range 10 {
		c := sweep(device, "kernel-storm", "--case", "balanced", "--interposer", kit.Saboteur()+","+kit.Saboteur("SLOWDOWN=10")).Comparisons[0]
		if c.Verdict == results.Slower {
			found++
		}
		if c.CI[0] <= 1.1 && 1.1 <= c.CI[1] {
			covered++
		}
	}
	show("a planted 10% slowdown, 10 default sweeps", "found in %d %s; the interval holds 10%% in %d", found, against("at least 9", found >= 9), covered)
}

// modelCosts says what each of the old HAMi's five costs adds to a launch, against the model with none of them.
func modelCosts(device string) {
	if device != "cpu" {
		show("skipped", "a GPU's launches vary by more than these costs")
		return
	}
	variants := "hami-model:costs=none:as=nothing"
	for _, cost := range []string{"getenv", "slots", "clock", "limiter", "devicecount", "all"} {
		variants += ",hami-model:costs=" + cost + ":as=" + cost
	}
	if hami := os.Getenv("HAMI_OLD_LIB"); hami != "" {
		variants += ",hami:lib=" + hami + ":as=the real old HAMi"
	}
	if os.Getenv("HAMI_LIB") != "" {
		variants += ",hami:as=the real HAMi"
	}
	// One point and one dimension leave nothing in a step but its launches.
	for _, c := range sweep(device, "kernel-storm", "--case", "balanced", "--param", "batch=1", "--param", "dim=1", "--gpu-memory", "1g", "--interposer", variants).Comparisons {
		show(c.Interposer, "%+.1f ns a launch (%+.1f to %+.1f), %s", *c.AddedNS, c.AddedNSCI[0], c.AddedNSCI[1], c.Verdict)
	}
	show("variables in the environment, which getenv scans", "%d", len(os.Environ()))
}
