package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/tests/kit"
)

// succeed runs a command that must exit with status 0.
func succeed(t *testing.T, env []string, argv ...string) kit.Output {
	t.Helper()

	output := kit.Run(env, argv...)
	if err := output.Err(); err != nil {
		t.Fatalf("%q: %v", argv, err)
	}
	return output
}

// expectOutput checks a command's exit status, and that its standard error holds each text.
func expectOutput(t *testing.T, output kit.Output, status int, onStderr ...string) {
	t.Helper()

	if output.Status != status {
		t.Errorf("want status %d: %+v", status, output)
	}
	for _, text := range onStderr {
		if !strings.Contains(output.Stderr, text) {
			t.Errorf("want %q on standard error: %+v", text, output)
		}
	}
}

// decodeStdout reads a command's standard output as JSON.
func decodeStdout[T any](t *testing.T, output kit.Output) T {
	t.Helper()

	var value T
	if err := json.Unmarshal([]byte(output.Stdout), &value); err != nil {
		t.Fatalf("%v: %+v", err, output)
	}
	return value
}

// resultOf returns the result of a workload that must have succeeded with a verified answer.
func resultOf(t *testing.T, output kit.Output) results.Result {
	t.Helper()

	result := decodeStdout[results.Result](t, output)
	if output.Status != 0 || !result.Verified {
		t.Fatalf("want a verified result: %+v", output)
	}
	return result
}
