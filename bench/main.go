// Command bench measures gorun, and prints each figure beside its target and its peers.
//
//	bench cpu|cuda [NAME ...]
//	bench -against DIR [-rounds N] cpu|cuda [launcher] [calls]
//
// The second form compares this build with another, whose bin and lib are in DIR. The two take turns, and each figure
// is their ratio with a 95% interval.
//
// A peer that is not installed is reported as absent. A missed target is reported too, and does not change the exit
// status: timings need a person's judgement.
package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/gorun/gorun/tests/kit"
)

// device is what CUDA calls run on.
type device string

const (
	cpu  device = "cpu"
	cuda device = "cuda"
)

// driverEnv returns the variables that make a C program load the device's driver.
func (d device) driverEnv() []string {
	if d == cpu {
		return []string{kit.CPUDriver()}
	}
	return nil
}

func (d device) description() string {
	if d == cpu {
		return "the CPU driver (these are not GPU figures)"
	}
	return "the GPU"
}

var benchmarks = map[string]func(device){
	"calls":       interposerCalls,
	"collectives": collectivesUnderALimit,
	"faults":      faultBounds,
	"hangs":       hangReports,
	"hosts":       hostsOverSSH,
	"launcher":    launcherSpeed,
	"launches":    launchCost,
	"lone":        loneTenant,
	"model":       modelCosts,
	"predict":     predictions,
	"operator":    operatorTools,
	"priorities":  priorities,
	"rankorder":   rankOrder,
	"rendezvous":  rendezvousScale,
	"shares":      computeShares,
	"statistics":  verdictAccuracy,
	"swap":        swapRate,
	"swapping":    swapping,
	"tenants":     tenantShares,
	"trace":       traceReading,
	"turns":       turns,
}

func main() {
	against := flag.String("against", "", "compare with the build of gorun whose bin and lib are in `DIR`")
	rounds := flag.Int("rounds", 30, "with -against, measure each figure `N` times for each build")
	flag.Usage = usage
	flag.Parse()

	on := device(flag.Arg(0))
	if on != cpu && on != cuda {
		usage()
		os.Exit(2)
	}

	available := benchmarks
	if *against != "" {
		available = must(newSideBySide(*against, *rounds)).benchmarks()
	}

	for _, name := range must(choose(available, flag.Args()[1:])) {
		fmt.Printf("\n%s, on %s\n", name, on.description())
		available[name](on)
	}
}

func usage() {
	fmt.Fprintln(os.Stderr, "usage: bench [flags] cpu|cuda", slices.Sorted(maps.Keys(benchmarks)))
	flag.PrintDefaults()
}

// choose checks the names that the user gave. None means all.
func choose(available map[string]func(device), names []string) ([]string, error) {
	all := slices.Sorted(maps.Keys(available))
	if len(names) == 0 {
		return all, nil
	}

	for _, name := range names {
		if available[name] == nil {
			return nil, fmt.Errorf("there is no benchmark %q here; choose from %v", name, all)
		}
	}
	return names, nil
}

// beforeExit removes what a benchmark must not leave behind when [check] ends it.
var beforeExit = func() {}

// check ends the program on an error, since a figure from a run that failed would be false.
func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		beforeExit()
		os.Exit(1)
	}
}

// must is check for a call that also returns a value.
func must[T any](value T, err error) T {
	check(err)
	return value
}
