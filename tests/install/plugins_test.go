//go:build install

package install

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/measure/results"
)

const quickSweep = ` --rounds 4 --duration 20ms --json`

// The installed gorun has no checkout, so a Go project fetches the SDK of its version.
func TestNewPluginsBuildPassAndSweep(t *testing.T) {
	t.Parallel()
	for _, lang := range []string{"go", "python"} {
		for kind, sweep := range map[string]string{
			"workload":   `gorun sweep "$1" --interposer none,optimized --nproc 2 --param size=500`,
			"interposer": `gorun sweep kernel-storm --case balanced --param centroids=16 --interposer "none,$1:delay-ns=20000"`,
		} {
			t.Run(lang+"-"+kind, func(t *testing.T) {
				t.Parallel()
				needInstalled(t)
				dir, name := filepath.Join(t.TempDir(), "my plugins"), "new-"+lang
				succeed(t, root, `mkdir "$4" && cd "$4" && gorun plugin new "$1" --lang "$2" --kind "$3"
					cd "$1" && make && make test && gorun plugin check "./gorun-$3-$1"
					make install PLUGIN_DIR="$4/installed" && cd .. && rm -r "$1"`, name, lang, kind, dir)
				summary := decode[results.Summary](t, succeed(t, dir, "GORUN_PLUGIN_PATH=installed "+sweep+quickSweep, name))
				if c := summary.Comparisons; len(c) != 1 || c[0].Ratio <= 0 || (kind == "interposer" && c[0].Ratio < 2) {
					t.Errorf("%+v", c)
				}
			})
		}
	}
}

func TestAProjectOnALocalSDKAndItsStaticBuild(t *testing.T) {
	t.Parallel()
	needInstalled(t)
	output := shell(t.TempDir(), `ln -s "$1" 'my sdk' && gorun plugin new local --sdk 'my sdk' && cd local && make
		gorun plugin check ./gorun-workload-local
		CGO_ENABLED=0 go build && gorun plugin check ./gorun-workload-local`, clone(t))
	if !regexp.MustCompile(`(?s)ok +interposable.*FAIL +interposable.*statically linked`).MatchString(output.Stdout) || output.Status != 1 {
		t.Errorf("%+v", output)
	}
}

var needExamples = once("make -C clone examples")

// examples holds, for each entry of that directory, a command and what it must print.
var examples = map[string]struct{ command, prints string }{
	"go-workload": {command: `gorun --nproc 2 primes --steps 3`, prints: `3 steps, verified`},
	"count-calls": {command: `gorun plugin check count-calls`, prints: `count-calls: \d+ launches`},
	"sweep.yaml":  {command: `gorun sweep -f examples/sweep.yaml --rounds 2 --duration 10ms --param centroids=16`, prints: `hami-model`},
	"pytorch": {
		command: `python examples/pytorch/balanced_loop.py --batch 64 --centroids 16
			gorun torch-balanced --batch 300 --centroids 70 --steps 3 --interposer optimized
			gorun --nproc 2 torch-ddp --steps 4 --interposer optimized`,
		prints: `(?s)ms_per_step=.*argmin: 3 steps, verified.*balanced: 3 steps, verified.*torch-ddp: 4 steps, verified`,
	},
	// There is no cluster here, so the manifest's command runs as its two pods, on loopback.
	"kubernetes.yaml": {
		command: `command=$(sed -n 's/^ *command: \[\(.*\)\]$/\1/p' examples/kubernetes.yaml | tr -d , | sed 's/train-0.train/127.0.0.1/; s/=gpu/=2/')
			cd "$1" && export GORUN_TOKEN=a-secret-for-this-test
			export PET_MASTER_PORT=$(python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
			JOB_COMPLETION_INDEX=1 $command & JOB_COMPLETION_INDEX=0 $command && wait $!`,
		prints: `rank 3 of 4`,
	},
}

func TestEveryExample(t *testing.T) {
	t.Parallel()
	needInstalled(t)
	dir := clone(t)
	needExamples(t)
	entries, err := os.ReadDir(filepath.Join(dir, "examples"))
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) {
			example, known := examples[entry.Name()]
			if !known {
				// An example that another test runs by its path needs no entry.
				succeed(t, dir, `grep -rqF --include='*_test.go' --include='*.txtar' "examples/$1" tests || { echo "no test runs examples/$1"; exit 1; }`, entry.Name())
				return
			}
			output := succeed(t, dir, "export GORUN_PLUGIN_PATH=build/plugins:examples/pytorch PYTHONPATH=$PWD/plugins/python/src\n"+example.command, withUsersFiles(t, t.TempDir()))
			if !regexp.MustCompile(example.prints).MatchString(output.Stdout + output.Stderr) {
				t.Errorf("want %s in %+v", example.prints, output)
			}
		})
	}
}

func TestTheCountingExampleAgreesWithTheWorkload(t *testing.T) {
	t.Parallel()
	needInstalled(t)
	dir := clone(t)
	needExamples(t)
	output := succeed(t, dir, `GORUN_PLUGIN_PATH=build/plugins gorun --nproc 2 kernel-storm --case balanced --steps 3 --interposer count-calls --json`)
	var launches, allocations, copies, synchronisations int64
	_, line, _ := strings.Cut(output.Stderr, "count-calls: ")
	if _, err := fmt.Sscanf(line, "%d launches, %d allocations, %d copies, %d synchronisations", &launches, &allocations, &copies, &synchronisations); err != nil {
		t.Fatalf("%v: %+v", err, output)
	}
	// It also sees the warm-up, which is a whole number of steps more.
	perStep := decode[results.Result](t, output).Cases[0].Counters["launches"] / 3
	if launches%perStep != 0 || launches/perStep <= 3 || synchronisations < launches/perStep {
		t.Errorf("%s with %d launches a step", line, perStep)
	}
}
