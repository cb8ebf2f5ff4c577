//go:build gpu

// Package gpu holds the checks that need a real GPU. HAMI_LIB and HAMI_OLD_LIB must name the real HAMi, and python3
// must have PyTorch, NCCL and grpcio.
package gpu

import (
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/tests/kit"
)

// measure runs a workload, which must run on the GPU and verify its answer.
func measure(t *testing.T, args ...string) results.Result {
	t.Helper()

	result, err := kit.Measure(slices.Concat(args, []string{"--device", "cuda"})...)
	if err != nil {
		t.Fatal(err)
	}
	if result.Device.Kind != "cuda" || !result.Verified {
		t.Fatalf("device %+v, verified %v", result.Device, result.Verified)
	}
	return result
}

// decode runs gorun with --json, and reads its output.
func decode[T any](t *testing.T, args ...string) T {
	t.Helper()

	value, err := kit.Decode[T](slices.Concat(args, []string{"--json"})...)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// logOutput runs gorun, and logs what it prints, for whoever reads the test's output.
func logOutput(t *testing.T, args ...string) {
	t.Helper()

	output := kit.Run(nil, append([]string{kit.Gorun()}, args...)...)
	if err := output.Err(); err != nil {
		t.Errorf("gorun %s: %v", strings.Join(args, " "), err)
	}
	t.Log(output.Stdout)
}

// expectFailure runs gorun, which must exit with the status and have the text on its standard error.
func expectFailure(t *testing.T, status int, onStderr string, args ...string) {
	t.Helper()

	output := kit.Run(nil, append([]string{kit.Gorun()}, args...)...)
	if output.Status != status || !strings.Contains(output.Stderr, onStderr) {
		t.Errorf("gorun %s: want status %d and %q: %+v", strings.Join(args, " "), status, onStderr, output)
	}
}
