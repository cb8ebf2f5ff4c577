//go:build peers

package peers

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/analyze/predict"
	"github.com/gorun/gorun/tests/kit"
)

// predictOnCPU runs a PyTorch script over gloo, which tests all of a prediction but the stand-in NCCL.
func predictOnCPU(t *testing.T, args ...string) predict.Result {
	t.Helper()

	flags := []string{"predict", "--json", "--device", "cpu", "--cluster", "h100-ib", "--nnodes", "2", "--nproc", "8"}

	result, err := kit.Decode[predict.Result](slices.Concat(flags, []string{"--steps", "2"}, args)...)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestAPredictedScriptWaitsForNoRankAndReplacesNoCheckpoint(t *testing.T) {
	script := kit.Path("tests/peers/testdata/predicted.py")

	t.Chdir(t.TempDir())
	if err := os.WriteFile("checkpoint.pt", []byte("real"), 0o644); err != nil {
		t.Fatal(err)
	}

	result := predictOnCPU(t, "--trace", "traced", script)
	if result.Steps != 2 || result.StepsFoundBy != "the optimizer" {
		t.Errorf("%+v", result.Times)
	}

	if kept, err := os.ReadFile("checkpoint.pt"); string(kept) != "real" {
		t.Errorf("the checkpoint has %d bytes: %v", len(kept), err)
	}

	summary := kit.Run(nil, kit.Gorun(), "trace", "summary", "traced")
	if !strings.Contains(summary.Stdout, "is a prediction") {
		t.Errorf("%+v", summary)
	}
}

// The mounts are made in a namespace of the test's own. A user namespace may not hide the one below "data".
func TestTheOverlayKeepsEveryWriteFromTheRealFiles(t *testing.T) {
	const script = `
		mount -t tmpfs -o mode=777 tmpfs /mnt && cd /mnt && cp -r "$1/bin" "$1/lib" . &&
		mkdir -p work data/disk && mount -t tmpfs tmpfs data/disk && chmod 777 work data/disk &&
		echo real | tee work/a work/b > data/disk/c && chown -R "$2" work data/disk && cd work &&
		HOME=/mnt/work setpriv --reuid "$2" ../bin/gorun predict --cluster h100-ib --device cpu sh -c '
			echo new | tee a d > ../data/disk/c && rm b && echo inside: * $(cat a ../data/disk/c)'
		echo outside: * $(cat a ../data/disk/c)`

	for _, user := range []string{"0", "65534"} {
		output := kit.Run(nil, "unshare", "--mount", "sh", "-c", script, "sh", kit.Path(""), user)
		if output.Stdout != "inside: a d new new\noutside: a b real real\n" {
			t.Errorf("as user %s: %+v", user, output)
		}
	}
}

func TestEachStageOfAPipelineIsRun(t *testing.T) {
	result := predictOnCPU(t, kit.Path("examples/predict/pretrain.py"),
		"--model", "tiny", "--sequence", "8", "--stages", "2", "--microbatches", "3")

	p := result.Pipeline
	if p == nil || len(p.Stages) != 2 || p.Stages[1].Rank != 8 || p.Microbatches != 3 || p.BubblePct <= 0 {
		t.Errorf("%+v", p)
	}
}
