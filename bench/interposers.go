package main

import (
	"os"
	"slices"

	"github.com/gorun/gorun/tests/kit"
)

// interposer is a library to run the C scenarios under.
type interposer struct {
	name    string
	library string // empty for none
	env     []string
}

var none = interposer{name: "none"}

// realHAMi returns the library that HAMI_LIB names, if it is set.
func realHAMi() (hami interposer, found bool) {
	library := os.Getenv("HAMI_LIB")
	env := []string{"CUDA_REDIRECT=" + library, "GPU_CORE_UTILIZATION_POLICY=force"}
	return interposer{name: "HAMi", library: library, env: env}, library != ""
}

// run runs a scenario of tests/fixtures/limits as a job of its own, with the limits that the variables set.
func (i interposer) run(on device, limits []string, scenario ...string) kit.Output {
	dir := tempDir()
	defer os.RemoveAll(dir)

	env := slices.Concat(on.driverEnv(), limits, i.env)
	if i.library != "" {
		must(os.Stat(i.library)) // the dynamic loader would run the scenario without it
		env = append(env, kit.UnderLibrary(i.library, dir)...)
	}
	return kit.Scenario(env, scenario...)
}
