package main

import (
	"os"

	"github.com/gorun/gorun/internal/measure/results"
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
