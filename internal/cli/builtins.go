package cli

import (
	"fmt"
	"os"

	"github.com/gorun/gorun/internal/node/probe"
	"github.com/gorun/gorun/native"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/interposers"
	"github.com/gorun/gorun/workloads/allreduce"
	"github.com/gorun/gorun/workloads/collectives"
	"github.com/gorun/gorun/workloads/combined"
	"github.com/gorun/gorun/workloads/ipcring"
	"github.com/gorun/gorun/workloads/kernelstorm"
	"github.com/gorun/gorun/workloads/stress"
	"github.com/gorun/gorun/workloads/swap"
)

var (
	builtinWorkloads   = []plugins.Workload{kernelstorm.Workload, allreduce.Workload, combined.Workload, collectives.Workload, stress.Workload, ipcring.Workload, swap.Workload}
	builtinInterposers = []plugins.Interposer{interposers.None, interposers.HAMi, interposers.Optimized, interposers.HAMiModel, interposers.Preload}
)

// First arguments with which gorun runs itself, and with which the Makefile builds lib/gorun.
const (
	serveWorkload    = "__workload"
	serveInterposer  = "__interposer"
	installLibraries = "__libraries"
)

// catalog lists the built-ins as plugins like any other, whose executable is gorun.
func catalog() (host.Catalog, error) {
	executable, err := os.Executable()
	if err != nil {
		return host.Catalog{}, fmt.Errorf("gorun needs /proc to find itself: %w", err)
	}
	found := host.Catalog{Dirs: host.SearchPath()}
	add := func(kind host.Kind, command, name string) {
		found.Builtins = append(found.Builtins, host.Plugin{Kind: kind, Name: name, Path: executable, Args: []string{command, name}, Builtin: true})
	}
	for _, workload := range builtinWorkloads {
		add(host.Workload, serveWorkload, workload.Name)
	}
	for _, interposer := range builtinInterposers {
		add(host.Interposer, serveInterposer, interposer.Name)
	}
	return found, nil
}

func runInternal(args []string) (handled bool, err error) {
	if len(args) != 2 {
		return false, nil
	}
	for _, workload := range builtinWorkloads {
		if args[0] == serveWorkload && args[1] == workload.Name {
			plugins.ServeWorkload(workload)
			return true, nil
		}
	}
	for _, interposer := range builtinInterposers {
		if args[0] == serveInterposer && args[1] == interposer.Name {
			plugins.ServeInterposer(interposer)
			return true, nil
		}
	}
	switch args[0] {
	case probe.Command:
		return true, probe.Answer(probe.Question(args[1]))
	case installLibraries:
		return true, native.Install(args[1])
	}
	return false, nil
}
