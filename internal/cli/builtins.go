package cli

import (
	"fmt"
	"os"

	"github.com/gorun/gorun/internal/job/mpi/pmixhost"
	"github.com/gorun/gorun/internal/job/overlay"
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

var builtinWorkloads = []plugins.Workload{
	kernelstorm.Workload,
	allreduce.Workload,
	combined.Workload,
	collectives.Workload,
	stress.Workload,
	ipcring.Workload,
	swap.Workload,
}

var builtinInterposers = []plugins.Interposer{
	interposers.None,
	interposers.HAMi,
	interposers.Optimized,
	interposers.HAMiModel,
	interposers.Preload,
}

// The hidden commands, besides [probe.Command] and [pmixhost.Command]. Each takes one argument.
const (
	serveWorkload    = "__workload"   // NAME: gorun runs itself as a built-in plugin
	serveInterposer  = "__interposer" // NAME: likewise
	installLibraries = "__libraries"  // DIR: the Makefile builds lib/gorun
)

// newCatalog lists the built-ins as plugins like any other, whose executable is gorun itself.
func newCatalog() (host.Catalog, error) {
	executable, err := os.Executable()
	if err != nil {
		return host.Catalog{}, fmt.Errorf("gorun needs /proc to find itself: %w", err)
	}

	builtin := func(kind host.Kind, command, name string) host.Plugin {
		return host.Plugin{Kind: kind, Name: name, Path: executable, Args: []string{command, name}, Builtin: true}
	}

	catalog := host.Catalog{Dirs: host.SearchPath()}

	for _, workload := range builtinWorkloads {
		catalog.Builtins = append(catalog.Builtins, builtin(host.Workload, serveWorkload, workload.Name))
	}

	for _, interposer := range builtinInterposers {
		catalog.Builtins = append(catalog.Builtins, builtin(host.Interposer, serveInterposer, interposer.Name))
	}

	return catalog, nil
}

// findHiddenCommand returns the hidden command that the arguments ask for, or nil if they are a user's.
func findHiddenCommand(args []string) func() error {
	if command := overlay.FindHiddenCommand(args); command != nil {
		return command
	}

	if len(args) != 2 {
		return nil
	}

	switch command, argument := args[0], args[1]; command {
	case serveWorkload, serveInterposer:
		return func() error { return serveBuiltin(command, argument) }
	case probe.Command:
		return func() error { return probe.Answer(probe.Question(argument)) }
	case pmixhost.Command:
		return pmixhost.Main
	case installLibraries:
		return func() error { return native.Install(argument) }
	default:
		return nil
	}
}

// serveBuiltin speaks the plugin protocol for a built-in, until the gorun that started it has done.
func serveBuiltin(command, name string) error {
	for _, workload := range builtinWorkloads {
		if command == serveWorkload && workload.Name == name {
			plugins.ServeWorkload(workload)

			return nil
		}
	}

	for _, interposer := range builtinInterposers {
		if command == serveInterposer && interposer.Name == name {
			plugins.ServeInterposer(interposer)

			return nil
		}
	}

	return fmt.Errorf("%s: no built-in is called %q", command, name)
}
