// Package plugintest tests a plugin as gorun runs it: in processes of its own, through real gRPC,
// on the CPU driver. It needs no installed gorun, only a C compiler. The test binary plays every part:
//
//	func TestMain(m *testing.M) { plugintest.Main(m, main) }
//
//	func TestConforms(t *testing.T) { plugintest.CheckWorkload(t, plugintest.Job{}) }
package plugintest

import (
	"cmp"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/internal/node/probe"
	"github.com/gorun/gorun/internal/plugindev/conformance"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/interposers"
	"github.com/gorun/gorun/workloads/kernelstorm"
)

// First arguments with which the test binary runs itself.
const (
	serveTested     = "__plugin"
	serveWorkload   = "__workload"
	serveInterposer = "__interposer"
)

var mainWasCalled bool

// Main runs the tests, and exits. Call it from TestMain, with the function that serves the plugin.
func Main(m *testing.M, serve func()) {
	switch args := append(os.Args[1:], "", ""); {
	case launcher.SuperviseIfAsked():
	case args[0] == serveTested:
		serve()
	case args[0] == serveWorkload:
		plugins.ServeWorkload(kernelstorm.Workload)
	case args[0] == serveInterposer:
		plugins.ServeInterposer(interposers.Optimized)
	case args[0] == probe.Command:
		if err := probe.Answer(probe.Question(args[1])); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	default:
		mainWasCalled = true
		os.Exit(m.Run())
	}
	os.Exit(0)
}

// Job says how to run the plugin. The zero value is two ranks on the CPU driver, with the defaults.
type Job struct {
	// Params are a workload's parameters or an interposer's options, as users write them.
	Params plugins.Params
	Ranks  int
	// OnGPU runs the job on the machine's GPUs, and fails if there are none.
	OnGPU bool
	// Timeout bounds the plugin's start and each call. The default is a minute.
	Timeout time.Duration
}

// CheckWorkload fails the test unless the workload passes the suite of `gorun plugin check`.
func CheckWorkload(t testing.TB, job Job) {
	t.Helper()
	check(t, configure(t, host.Workload, job))
}

// CheckInterposer fails the test unless the interposer passes the suite of `gorun plugin check`.
func CheckInterposer(t testing.TB, job Job) {
	t.Helper()
	check(t, configure(t, host.Interposer, job))
}

func check(t testing.TB, config conformance.Config) {
	t.Helper()
	err := conformance.Check(t.Context(), config, func(f conformance.Finding) { t.Logf("%s %s: %s", f.Verdict, f.Check, f.Detail) })
	if err != nil {
		t.Fatal(err)
	}
}

// Case is what came of one of a workload's cases.
type Case struct {
	Ranks []Rank
	// Verified is false if the case has no Verify.
	Verified bool
}

// Rank is what one rank reported of a case. Each list follows the steps.
type Rank struct {
	Steps    []time.Duration
	Phases   map[string][]time.Duration
	Metrics  map[string][]float64
	Counters map[string]int64
}

// Run has the workload do so many steps of each case, with no warm-up, and returns the cases by name.
// A refused job, a failed call and a wrong answer are its error, so that tests can expect them.
func Run(t testing.TB, job Job, steps int) (map[string]Case, error) {
	t.Helper()
	if steps < 1 {
		t.Fatalf("plugintest.Run needs at least one step, not %d", steps)
	}
	outcomes, err := conformance.Run(t.Context(), configure(t, host.Workload, job), steps)
	cases := map[string]Case{}
	for name, outcome := range outcomes {
		c := Case{Verified: outcome.Checked}
		for _, response := range outcome.Responses {
			rank := Rank{durations(response.GetStepNs()), map[string][]time.Duration{}, map[string][]float64{}, response.GetCounters()}
			for _, phase := range response.GetPhases() {
				rank.Phases[phase.GetName()] = durations(phase.GetStepNs())
			}
			for _, metric := range response.GetMetrics() {
				rank.Metrics[metric.GetName()] = metric.GetValues()
			}
			c.Ranks = append(c.Ranks, rank)
		}
		cases[name] = c
	}
	return cases, err
}

func durations(nanoseconds []int64) []time.Duration {
	converted := make([]time.Duration, len(nanoseconds))
	for i, ns := range nanoseconds {
		converted[i] = time.Duration(ns)
	}
	return converted
}

func configure(t testing.TB, kind host.Kind, job Job) conformance.Config {
	t.Helper()
	if !mainWasCalled { // or each process that we start would run the tests again
		t.Fatal("add: func TestMain(m *testing.M) { plugintest.Main(m, main) }")
	}
	executable, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	scratch, err := launcher.NewScratch()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { scratch.Close() })
	device, err := hardware.Choose(t.Context(), map[bool]string{false: hardware.CPU, true: hardware.CUDA}[job.OnGPU], os.Environ(), scratch)
	if err != nil {
		t.Fatal(err)
	}
	part := func(kind host.Kind, name, command string) host.Plugin {
		return host.Plugin{Kind: kind, Name: name, Path: executable, Args: []string{command}, Builtin: true}
	}
	return conformance.Config{
		Plugin: part(kind, "under test", serveTested), Params: job.Params, Ranks: cmp.Or(job.Ranks, 2), Device: device,
		Workload:   part(host.Workload, kernelstorm.Workload.Name, serveWorkload),
		Interposer: part(host.Interposer, interposers.Optimized.Name, serveInterposer),
		Timeout:    cmp.Or(job.Timeout, time.Minute), Scratch: scratch, Stderr: t.Output(),
	}
}
