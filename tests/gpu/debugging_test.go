//go:build gpu

package gpu

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/tests/kit"
)

// NCCL's collectives return at once, so every rank's stack shows a later line. The report must still name the
// collective's own line, which only the flight recorder knows.
func TestAnNCCLHangIsExplained(t *testing.T) {
	t.Parallel()

	const script = "tests/peers/testdata/hangs.py"

	at := func(comment string) string { return "(" + kit.LineWith(script, "# "+comment) + ")" }

	for fault, culprit := range map[string]string{
		"order":  "rank 2 waits in all_reduce " + at("early metric"),
		"loader": "rank 2 is in train " + at("next batch"),
	} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()

			output := kit.Run([]string{"STARTED_DIR=" + t.TempDir()}, kit.Gorun(),
				"-n", "3", "--hang-timeout", "2s", "--timeout", "22s", "--shutdown-timeout", "1s",
				kit.Path("tests/peers/testdata/starting.sh"), "python3", kit.Path(script), fault, "nccl")
			t.Log(strings.Count(output.Stdout, "step"), "steps\n"+output.Stderr)

			for _, text := range []string{
				"--hang-timeout of 2s\n  " + culprit,
				"ranks 0-1 wait in all_reduce " + at("gradients"),
				"rank 2 has not reached collective 3 of the default group",
			} {
				if output.Status != failure.StatusTimeout || !strings.Contains(output.Stderr, text) {
					t.Errorf("status %d, and want %q", output.Status, text)
				}
			}
		})
	}
}

func TestAnUnmodifiedScriptIsTraced(t *testing.T) {
	t.Parallel()

	dir := filepath.Join(t.TempDir(), "traces")

	output := kit.Run(nil, kit.Gorun(), "-n", "2", "--timeout", "22s", "--trace", dir,
		kit.Path("tests/peers/testdata/traced.py"), "train", "nccl")
	t.Log(output.Stderr)

	trace, err := os.ReadFile(filepath.Join(dir, "rank-0.json"))
	if err != nil || output.Status != 0 {
		t.Fatal(output.Status, err)
	}

	for _, text := range []string{"ProfilerStep#4", "ncclDevKernel"} {
		if !strings.Contains(string(trace), text) {
			t.Errorf("the trace has no %s", text)
		}
	}

	logOutput(t, "trace", "summary", dir)
}
