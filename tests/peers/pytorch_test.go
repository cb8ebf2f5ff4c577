//go:build peers

package peers

import (
	"strings"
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

// Gloo's threads live as long as their group. One that frees its last work while Python exits aborts the rank.
func TestDDPScriptsFreeTheirProcessGroup(t *testing.T) {
	pretrain := kit.Path("examples/predict/pretrain.py")

	for name, script := range map[string][]string{
		"pretrain": {pretrain, "--model", "tiny", "--sequence", "8", "--steps", "1"},
		"example":  {kit.Path("examples/train.py"), "--steps", "1"},
		"ddp":      {testdata("ddp.py"), "0"},
		"traced":   {testdata("traced.py"), "train"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			command := append([]string{kit.Gorun(), testdata("group_is_freed.py")}, script...)
			output := kit.Run([]string{"GLOO_SOCKET_IFNAME=lo", "PYTHONDONTWRITEBYTECODE=1"}, command...)

			if output.Status != 0 || !strings.Contains(output.Stdout, "the group is freed") {
				t.Errorf("want status 0, and the group freed: %+v", output)
			}
		})
	}
}

func expectGradient(t *testing.T, output kit.Output, want float64) {
	t.Helper()

	if output.Figures("gradient")[0] != want {
		t.Errorf("want gradient=%v: %+v", want, output)
	}
}
