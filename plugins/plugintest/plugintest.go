// Package plugintest tests a plugin as gorun runs it: in processes of its own, through real gRPC,
// on the CPU driver. It needs no installed gorun, only a C compiler. The test binary starts itself as
// each of those processes, so it needs this TestMain:
//
//	func TestMain(m *testing.M) { plugintest.Main(m, main) }
//
//	func TestConforms(t *testing.T) { plugintest.CheckWorkload(t, plugintest.Job{}) }
package plugintest

import (
	"cmp"
	"os"
	"testing"
	"time"

	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/internal/plugindev/conformance"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/interposers"
	"github.com/gorun/gorun/workloads/kernelstorm"
)

const (
	defaultRanks   = 2
	defaultTimeout = time.Minute
)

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

	logFinding := func(finding conformance.Finding) {
		t.Logf("%s %s: %s", finding.Verdict, finding.Check, finding.Detail)
	}

	if err := conformance.Check(t.Context(), config, logFinding); err != nil {
		t.Fatal(err)
	}
}

// configure returns the conformance suite's configuration for a job, with the test binary as every plugin.
func configure(t testing.TB, kind host.Kind, job Job) conformance.Config {
	t.Helper()

	if !mainWasCalled { // without Main, each process that we start would run the tests again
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

	deviceKind := hardware.CPU
	if job.OnGPU {
		deviceKind = hardware.CUDA
	}

	device, err := hardware.Choose(t.Context(), deviceKind, os.Environ(), scratch)
	if err != nil {
		t.Fatal(err)
	}

	selfAs := func(kind host.Kind, name, argument string) host.Plugin {
		return host.Plugin{Kind: kind, Name: name, Path: executable, Args: []string{argument}, Builtin: true}
	}

	return conformance.Config{
		Plugin:     selfAs(kind, "under test", servePluginUnderTest),
		Params:     job.Params,
		Ranks:      cmp.Or(job.Ranks, defaultRanks),
		Device:     device,
		Timeout:    cmp.Or(job.Timeout, defaultTimeout),
		Workload:   selfAs(host.Workload, kernelstorm.Workload.Name, serveBuiltinWorkload),
		Interposer: selfAs(host.Interposer, interposers.Optimized.Name, serveBuiltinInterposer),
		Scratch:    scratch,
		Stderr:     t.Output(),
	}
}
