package kit

import (
	"path/filepath"
	"strings"
)

// OptimizedLibrary is where a build of gorun keeps the `optimized` interposer.
const OptimizedLibrary = "lib/gorun/optimized/libgorun-optimized.so"

// Optimized returns the path of the built `optimized` interposer.
func Optimized() string {
	return Path(OptimizedLibrary)
}

// UnderOptimized returns the variables that put a process under `optimized`. Processes that are given the same
// directory belong to one job, and share its limits.
func UnderOptimized(dir string) []string {
	return UnderLibrary(Optimized(), dir)
}

// UnderLibrary is like UnderOptimized, for any library that takes HAMi's variables.
func UnderLibrary(library, dir string) []string {
	return []string{
		"LD_PRELOAD=" + library,
		"CUDA_DEVICE_MEMORY_SHARED_CACHE=" + filepath.Join(dir, "cache"),
	}
}

// Saboteur returns the --interposer value for tests/fixtures/saboteur.c, which plants the faults that the KEY=VALUE
// settings name.
func Saboteur(settings ...string) string {
	escaper := strings.NewReplacer(`\`, `\\`, ":", `\:`, ",", `\,`)

	value := "preload:lib=" + escaper.Replace(Fixture("saboteur.so"))
	for _, setting := range settings {
		value += ":env.SABOTAGE_" + setting
	}
	return value
}

// PreemptionScenarios are the scenarios for a job that has a node directory and no ceiling, on either driver.
var PreemptionScenarios = []string{
	"preemption rests", "preemption never-rests", "preemption reset", "preemption fork", "preemption exit",
	"preemption_begins_beside_waiting_work", "preempted_process_is_killed",
}

// Scenario runs one scenario of tests/fixtures/limits, a C program that calls the CUDA driver.
func Scenario(env []string, args ...string) Output {
	return Run(env, append([]string{Fixture("limits")}, args...)...)
}

// SwapMemoryScenarios use each kind of memory across a swap, on the CPU driver or on a GPU.
var SwapMemoryScenarios = []string{
	"swap_kind plain", "swap_kind pitched", "swap_kind async", "swap_fixed", "swap_virtual", "swap_pool",
	"swap_graph", "swap_queries", "swap_ipc", "swap_fork", "swap_context", "swap_newcomer",
}
