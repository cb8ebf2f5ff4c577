//go:build peers

package peers

import (
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// Rank r's gradient is 2r, so the mean shows how many ranks took part. The last rank fails the first attempt.
func TestPyTorchDDP(t *testing.T) {
	script := kit.Path("tests/peers/testdata/ddp.py")

	t.Run("one node", func(t *testing.T) {
		output := newHost(t, "alone").gorun([]string{"GLOO_SOCKET_IFNAME=lo"},
			"--standalone", "--nproc_per_node", "2", "--max_restarts", "1", script, "1")

		expectOutput(t, output, 0, "| ValueError: planted")
		expectGradient(t, output, 1)
	})

	t.Run("two nodes", func(t *testing.T) {
		outputs := onBoth(twoHosts(t), "--nproc-per-node", "2", "--max-restarts", "1", script, "1")

		expectOutput(t, outputs[0], 0)
		expectOutput(t, outputs[1], 0)
		expectGradient(t, outputs[0], 3)
	})
}

func expectGradient(t *testing.T, output kit.Output, want float64) {
	t.Helper()

	if output.Figures("gradient")[0] != want {
		t.Errorf("want gradient=%v: %+v", want, output)
	}
}
