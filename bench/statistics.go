package main

import (
	"os"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/tests/kit"
)

// sweep runs `gorun sweep`, and discards its trials.
func sweep(on device, args ...string) results.Summary {
	dir := tempDir()
	defer os.RemoveAll(dir)

	common := []string{"sweep", "--device", string(on), "--out", dir, "--json"}
	return must(kit.Decode[results.Summary](append(common, args...)...))
}

// verdictAccuracy checks the verdicts of real sweeps whose right answer is known.
func verdictAccuracy(on device) {
	if on != cpu {
		show("skipped", "it takes 110 sweeps, so it is for the CPU driver")
		return
	}

	showFalsePositives()
	showPower()
}

func compareOnBalanced(variants string, flags ...string) results.Comparison {
	args := []string{"kernel-storm", "--case", "balanced", "--interposer", variants}
	return sweep(cpu, append(args, flags...)...).Comparisons[0]
}

func showFalsePositives() {
	different := 0
	for range 100 {
		if compareOnBalanced("none,none", "--rounds", "5", "--duration", "30ms").Significant {
			different++
		}
	}
	show("a variant against itself, 100 short sweeps", "called different in %d %s",
		different, target("at most 9", different <= 9))
}

func showPower() {
	const plantedRatio = 1.1

	found, covered := 0, 0
	for range 10 {
		comparison := compareOnBalanced(kit.Saboteur() + "," + kit.Saboteur("SLOWDOWN=10"))
		if comparison.Verdict == results.Slower {
			found++
		}
		if comparison.CI[0] <= plantedRatio && plantedRatio <= comparison.CI[1] {
			covered++
		}
	}
	show("a planted 10% slowdown, 10 default sweeps", "found in %d %s; the interval holds 10%% in %d",
		found, target("at least 9", found >= 9), covered)
}
