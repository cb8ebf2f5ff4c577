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

// Root owns every directory above the user's. TMPDIR is so long that the scratch directory gets a link.
func TestAUserCanWriteToTheDirectoriesThatACommandNames(t *testing.T) {
	const script = `
		mount -t tmpfs -o mode=755 tmpfs /mnt && cd /mnt && cp -r "$1/bin" "$1/lib" . &&
		export TMPDIR="/mnt/site/a long name for the temporary files of a job" CACHE=/mnt/site/cache HOME=/ &&
		mkdir -p "$TMPDIR" $CACHE site/work/out site/users/alice site/users/linked && ln -s ../users/linked site/work &&
		chown -R 65534 "$TMPDIR" $CACHE site/work site/users/* && cd site/work &&
		setpriv --reuid 65534 /mnt/bin/gorun predict --cluster h100-ib --device cpu sh -c '
			mkdir -p "${1#--out=}" && touch "$TMPDIR/a" $CACHE/b linked/c d && ln d out/d && echo written
			test -S "$GORUN_PREDICT_SOCKET" && test -f "${PYTHONPATH%%:*}/sitecustomize.py" && echo reached
		' sh --out=/mnt/site/users/alice/run/1
		find /mnt/site -type f -o -name run`

	output := kit.Run(nil, "unshare", "--mount", "sh", "-c", script, "sh", kit.Path(""))
	if output.Stdout != "written\nreached\n" {
		t.Errorf("%+v", output)
	}
}

func TestAStepIsAWholeCycleOfOptimizerCalls(t *testing.T) {
	script := kit.Path("tests/peers/testdata/optimizer_calls.py")

	t.Chdir(t.TempDir())

	result := predictOnCPU(t, "--allow-writes", "sh", "-c", `${PYTHON_EXEC:-python3} "$0"; touch uploaded`, script)
	if result.Steps != 2 || result.StepsFoundBy != "a cycle of 6 optimizer calls" {
		t.Errorf("%+v", result.Times)
	}

	if iterations, err := os.ReadFile("iterations"); string(iterations) != "0123" {
		t.Errorf("iterations %q began, and not two of warm-up and two more: %v", iterations, err)
	}

	warnings := strings.Join(result.Warnings, "\n")
	if !strings.Contains(warnings, "(Adagrad) is in no measured step") || strings.Contains(warnings, "SGD") {
		t.Errorf("warnings: %q", result.Warnings)
	}

	if _, err := os.Stat("uploaded"); err == nil {
		t.Error("the shell went on to its next command")
	}
}

func TestOptimizerCallsInNoOrderAreRefused(t *testing.T) {
	script := kit.Path("tests/peers/testdata/unordered_calls.py")

	output := kit.Run(nil, kit.Gorun(), "predict", "--device", "cpu", "--cluster", "h100-ib", script)
	if output.Err() == nil || !strings.Contains(output.Stderr, "come in no fixed order") {
		t.Errorf("it was not refused: %+v", output)
	}

	if strings.Contains(output.Stdout+output.Stderr, "the script went on") {
		t.Errorf("it was not stopped: %+v", output)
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

func TestAPredictedScriptCountsTheGPUsOfItsNode(t *testing.T) {
	result := predictOnCPU(t, kit.Path("tests/peers/testdata/counts_gpus.py"))
	if result.Steps != 2 {
		t.Errorf("%+v", result.Times)
	}
}

func TestTheExampleIgnoresNoArgument(t *testing.T) {
	script := kit.Path("tests/peers/testdata/pretrain_arguments.py")

	output := kit.Run(nil, kit.Python(), script, kit.Path("examples/predict"))
	if err := output.Err(); err != nil {
		t.Error(err)
	}
}
