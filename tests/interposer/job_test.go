// Package interposer tests the optimized library on its own, preloaded over the CPU driver. Most tests run a scenario
// of tests/fixtures/limits, a C program that makes the driver calls and checks their results.
//
// A name in brackets, such as [HAMi#662], is a bug report of HAMi or a peer. The test shows that we lack that fault.
package interposer

import (
	"slices"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

const (
	capped     = "CUDA_DEVICE_MEMORY_LIMIT=256m"
	twoDevices = "GORUN_CPU_DEVICES=2"
	noLibrary  = "LD_PRELOAD="

	// NVML in a container may list a process under another PID, or not at all.
	nvmlShowsHostPID = "GORUN_CPU_NVML_PID=4000000"
	nvmlShowsNoPID   = "GORUN_CPU_NVML_PID=0"
)

// job runs scenarios under the library. They share one cache path, and so one set of limits.
type job struct {
	t   *testing.T
	dir string   // holds the cache file
	env []string // the test's own variables
}

func newJob(t *testing.T, env ...string) job {
	return job{t: t, dir: t.TempDir(), env: env}
}

// environment returns every variable that the job's processes get.
func (j job) environment() []string {
	return slices.Concat([]string{kit.CPUDriver()}, kit.UnderOptimized(j.dir), j.env)
}

// try runs a scenario that may fail. Unlike the other methods, any goroutine may call it.
func (j job) try(scenario ...string) kit.Output {
	return kit.Scenario(j.environment(), scenario...)
}

// run runs a scenario, and ends the test if it fails.
func (j job) run(scenario ...string) kit.Output {
	j.t.Helper()

	output := j.try(scenario...)
	if err := output.Err(); err != nil {
		j.t.Fatalf("%q with %q: %v", scenario, j.env, err)
	}
	return output
}

// expect runs a scenario, and checks all that it prints.
func (j job) expect(want string, scenario ...string) {
	j.t.Helper()

	if got := j.run(scenario...).Stdout; got != want {
		j.t.Errorf("%q with %q printed %q, want %q", scenario, j.env, got, want)
	}
}

// numbers returns what a scenario printed as key=NUMBER. It is an error if the scenario failed or printed none.
func numbers(output kit.Output, key string) ([]float64, error) {
	if err := output.Err(); err != nil {
		return nil, err
	}
	return output.Numbers(key)
}
