package stacks

import (
	"path/filepath"
	"slices"
	"strings"
)

const gorunModule = "github.com/gorun/gorun/"

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// classifyPython sets each frame's origin. It drops the frames that a forked worker has inherited from its parent.
func classifyPython(stack Stack) Stack {
	for i, frame := range stack {
		stack[i].Origin = pythonOrigin(frame.File)

		if frame.Function == "_bootstrap" && strings.HasSuffix(frame.File, "/multiprocessing/process.py") {
			return stack[:i+1]
		}
	}

	return stack
}

// pythonOrigin agrees with flight_recorder.py, which finds the callers of collectives.
func pythonOrigin(file string) Origin {
	switch {
	case containsAny(file, "/torch/distributed/distributed_c10d.py", "/gorun/store.py"):
		return Communication
	case containsAny(file, "-packages/torch/", "-packages/grpc/", "-packages/gorun/", "/src/gorun/", "/gorun_hooks/"):
		return Runtime
	case containsAny(file, "/site-packages/", "/dist-packages/"):
		return Package
	case containsAny(file, "/lib/python3", "/lib64/python3", "<frozen "):
		return Runtime
	default:
		return User
	}
}

// classifyGo sets each frame's origin, and drops the import path from its function.
func classifyGo(stack Stack) Stack {
	for i, frame := range stack {
		stack[i].Origin = goOrigin(frame.Function)
		stack[i].Function = filepath.Base(frame.Function)
	}

	return stack
}

func goOrigin(function string) Origin {
	firstElement, _, hasPath := strings.Cut(function, "/")
	isStandard := !hasPath || !strings.Contains(firstElement, ".")
	isSDK := hasAnyPrefix(function, gorunModule+"native", gorunModule+"plugins", "golang.org/x/", "google.golang.org/")

	switch {
	case strings.HasPrefix(function, "main."):
		return User
	case hasAnyPrefix(function, gorunModule+"native/collective.", gorunModule+"rendezvous."):
		return Communication
	case isStandard || isSDK:
		return Runtime
	default:
		return User
	}
}

// classifyNative sets each frame's origin. A shared library counts as the application's if it has line numbers.
func classifyNative(stack Stack) Stack {
	isInsideCommunication := false

	for i, frame := range slices.Backward(stack) {
		isInsideCommunication = isInsideCommunication || hasAnyPrefix(frame.Function, "MPI_", "PMPI_", "nccl", "pnccl")
		isLibraryWithoutLines := frame.File != "" && frame.Line == 0
		isSystem := containsAny(frame.File, "/include/c++/", "/sysdeps/") || frame.Function == "_start"

		switch {
		case isInsideCommunication:
			stack[i].Origin = Communication
			// gdb shows the profiling name, of which the one in the user's source is an alias.
			stack[i].Function = strings.Replace(frame.Function, "PMPI_", "MPI_", 1)
		case isLibraryWithoutLines || isSystem || frame.Function == unknownFunction:
			stack[i].Origin = Runtime
		}
	}

	return stack
}
