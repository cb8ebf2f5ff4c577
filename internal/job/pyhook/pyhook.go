// Package pyhook runs gorun's own code inside a rank's Python, with nothing installed and the script unchanged.
//
// Python imports a module called sitecustomize when it starts. [Install] writes one, for the front of PYTHONPATH. It
// turns on each hook whose variable is set, and then imports the sitecustomize that it hid, if there is one. The hooks
// are in python/gorun_hooks.
package pyhook

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/gorun/gorun/launcher"
)

// The variables that turn the hooks on.
const (
	// DebuggerInputVariable names a file that becomes a process's standard input once it starts a debugger.
	DebuggerInputVariable = "GORUN_DEBUGGER_INPUT"
	// StacksVariable names the socket on which a process answers requests for its stacks.
	StacksVariable = "GORUN_STACKS_SOCKET"
	// TraceVariable says, in JSON, what PyTorch's profiler is to record.
	TraceVariable = "GORUN_TRACE_WINDOW"
	// PredictVariable names the socket of `gorun predict`.
	PredictVariable = "GORUN_PREDICT_SOCKET"
)

const pathVariable = "PYTHONPATH"

//go:embed python/*.py python/gorun_hooks/*.py python/gorun_hooks/predict/*.py
var sources embed.FS

// IsWanted reports whether the environment turns a hook on.
func IsWanted(env []string) bool {
	switches := []string{DebuggerInputVariable, StacksVariable, TraceVariable, PredictVariable}

	return slices.ContainsFunc(switches, func(name string) bool {
		value, _ := launcher.LookupEnv(env, name)

		return value != ""
	})
}

// Install writes the hooks to an empty directory. It returns the KEY=VALUE that has Python load them in env.
func Install(dir string, env []string) (string, error) {
	tree, err := fs.Sub(sources, "python")
	if err != nil {
		return "", err
	}

	if err := os.CopyFS(dir, tree); err != nil {
		return "", fmt.Errorf("writing the hooks for Python: %w", err)
	}

	// An empty entry would add the current directory.
	if path, _ := launcher.LookupEnv(env, pathVariable); path != "" {
		dir += string(os.PathListSeparator) + path
	}

	return pathVariable + "=" + dir, nil
}
