//go:build peers

package peers

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// traceScript runs traced.py with the flags, and returns its output and the directory of its traces.
func traceScript(t *testing.T, mode string, flags ...string) (kit.Output, string) {
	t.Helper()

	dir := filepath.Join(t.TempDir(), "traces")
	env := []string{"GLOO_SOCKET_IFNAME=lo", "TRACE_FILE=" + filepath.Join(dir, "rank-0.json")}
	command := slices.Concat([]string{kit.Gorun(), "--trace", dir}, flags, []string{testdata("traced.py"), mode})

	output := kit.Run(env, command...)
	expectOutput(t, output, 0, "see `gorun trace summary ")

	if strings.Contains(output.Stderr, "Warning") || strings.Contains(output.Stderr, "failed") {
		t.Errorf("tracing disturbed the script: %s", output.Stderr)
	}

	return output, dir
}

// expectEvents checks that rank 0's trace has exactly these steps, and an event of this name.
func expectEvents(t *testing.T, dir, steps, name string) {
	t.Helper()

	data, err := os.ReadFile(filepath.Join(dir, "rank-0.json"))
	check(t, err)

	var trace struct{ TraceEvents []struct{ Name string } }
	check(t, json.Unmarshal(data, &trace))

	var names, numbers []string

	for _, event := range trace.TraceEvents {
		names = append(names, event.Name)

		if number, isStep := strings.CutPrefix(event.Name, "ProfilerStep#"); isStep {
			numbers = append(numbers, number)
		}
	}

	if strings.Join(numbers, " ") != steps || !slices.Contains(names, name) {
		t.Errorf("want steps %q and an event %s; got steps %v among %d events", steps, name, numbers, len(names))
	}
}

func TestAnUnmodifiedScriptIsTraced(t *testing.T) {
	t.Run("for the steps that are asked for", func(t *testing.T) {
		_, dir := traceScript(t, "train", "-n", "2", "--trace-start", "4", "--trace-steps", "6")
		expectEvents(t, dir, "4 5 6 7 8 9", "gloo:all_reduce")

		summary, err := kit.Decode[struct{ Stragglers []int }]("trace", "summary", "--json", dir)
		if err != nil || !slices.Equal(summary.Stragglers, []int{1}) {
			t.Errorf("want rank 1 to be found slow: %+v, %v", summary, err)
		}
	})

	t.Run("by default for steps, until it starts its own profiler", func(t *testing.T) {
		t.Parallel()

		output, dir := traceScript(t, "profile")
		expectEvents(t, dir, "2 3 4", "Optimizer.step#SGD.step")

		if !strings.Contains(output.Stdout, "aten::neg") {
			t.Errorf("its own profiler recorded nothing: %+v", output)
		}
	})

	t.Run("by default to its end, if it takes no step", func(t *testing.T) {
		t.Parallel()

		_, dir := traceScript(t, "evaluate")
		expectEvents(t, dir, "", "gloo:all_reduce")
	})

	t.Run("for a time", func(t *testing.T) {
		t.Parallel()

		_, dir := traceScript(t, "serve", "--trace-start", "1s", "--trace-duration", "500ms", "--timeout", "2m")
		expectEvents(t, dir, "", "aten::mm")
	})
}
