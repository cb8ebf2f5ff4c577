// Command bench measures gorun beside its peers in one run, and prints each figure with its target.
//
//	bench cpu|cuda [NAME ...]
package main

import (
	"fmt"
	"maps"
	"math"
	"os"
	"slices"

	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/tests/kit"
)

var benchmarks = map[string]func(device string){
	"launches": launches, "statistics": statistics, "model": modelCosts, "trace": traceReading,
	"launcher": launcherSpeed, "rendezvous": rendezvousScale, "calls": interposerCalls, "shares": computeShares,
	"tenants": tenantShares, "swap": swapRate, "faults": faultBounds,
}

func main() {
	if len(os.Args) < 2 || (os.Args[1] != "cpu" && os.Args[1] != "cuda") {
		fatal(fmt.Errorf("usage: bench cpu|cuda %v", slices.Sorted(maps.Keys(benchmarks))))
	}
	names := os.Args[2:]
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(benchmarks))
	}
	for _, name := range names {
		if benchmarks[name] == nil {
			fatal(fmt.Errorf("there is no benchmark %q", name))
		}
		fmt.Printf("\n%s, on %s\n", name, map[string]string{"cpu": "the CPU driver (these are not GPU figures)", "cuda": "the GPU"}[os.Args[1]])
		benchmarks[name](os.Args[1])
	}
}

func fatal(err error) {
	fmt.Fprintln(os.Stderr, "bench:", err)
	os.Exit(1)
}

func must[T any](value T, err error) T {
	if err != nil {
		fatal(err)
	}
	return value
}

// figures returns every number that a command printed as key=NUMBER.
func figures(output kit.Output, key string) []float64 {
	values := output.Figures(key)
	if output.Status != 0 || math.IsInf(values[0], 0) {
		fatal(fmt.Errorf("no %s in: %+v", key, output))
	}
	return values
}

func show(name, format string, args ...any) {
	fmt.Printf("  %-52s %s\n", name, fmt.Sprintf(format, args...))
}

// against words a figure's target. A miss is reported, not failed: it is for a person to judge.
func against(target string, met bool) string {
	return fmt.Sprintf("(target: %s, %s)", target, map[bool]string{true: "met", false: "MISSED"}[met])
}

// driverEnv makes a C program load the device's driver.
func driverEnv(device string) []string {
	if device == "cpu" {
		return []string{kit.CPUDriver()}
	}
	return nil
}

// race runs the measurements in turn, and returns each one's median.
func race(rounds int, measurements ...func() float64) []float64 {
	samples := make([][]float64, len(measurements))
	for range rounds {
		for i, measure := range measurements {
			samples[i] = append(samples[i], measure())
		}
	}
	medians := make([]float64, len(samples))
	for i, sample := range samples {
		medians[i] = stats.Median(sample)
	}
	return medians
}
