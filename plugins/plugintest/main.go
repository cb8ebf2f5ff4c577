package plugintest

import (
	"fmt"
	"os"
	"testing"

	"github.com/gorun/gorun/internal/node/probe"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/interposers"
	"github.com/gorun/gorun/workloads/kernelstorm"
)

// The first arguments with which the test binary runs itself as a plugin.
const (
	servePluginUnderTest   = "__plugin"
	serveBuiltinWorkload   = "__workload"
	serveBuiltinInterposer = "__interposer"
)

var mainWasCalled bool

// Main runs the tests, and exits. Call it from TestMain, with the function that serves the plugin.
func Main(m *testing.M, serve func()) {
	if launcher.SuperviseIfAsked() {
		os.Exit(0)
	}

	switch argument(1) {
	case servePluginUnderTest:
		serve()
	case serveBuiltinWorkload:
		plugins.ServeWorkload(kernelstorm.Workload)
	case serveBuiltinInterposer:
		plugins.ServeInterposer(interposers.Optimized)
	case probe.Command:
		if err := probe.Answer(probe.Question(argument(2))); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	default:
		mainWasCalled = true

		os.Exit(m.Run())
	}

	os.Exit(0)
}

// argument returns os.Args[i], or "" if there are too few.
func argument(i int) string {
	if i >= len(os.Args) {
		return ""
	}

	return os.Args[i]
}
