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

var needExamples = once("make -C clone examples")

// example is a script to run in a checkout, and a pattern for what it must print. Its $1 is a directory with train.py.
type example struct {
	script, prints string
}

// examples holds the entries of the examples directory.
var examples = map[string]example{
	"go-workload": {
		script: `gorun --nproc 2 primes --steps 3`,
		prints: `3 steps, verified`,
	},
	"count-calls": {
		script: `gorun plugin check count-calls`,
		prints: `count-calls: \d+ launches`,
	},
	"sweep.yaml": {
		script: `gorun sweep -f examples/sweep.yaml --rounds 2 --duration 10ms --param centroids=16`,
		prints: `hami-model`,
	},
	"train.py": {
		script: `gorun --nproc-per-node 2 examples/train.py --steps 3`,
		prints: `2 ranks on \w+, loss`,
	},
	"pytorch": {
		script: `
			python examples/pytorch/balanced_loop.py --batch 64 --centroids 16
			gorun torch-balanced --batch 300 --centroids 70 --steps 3 --interposer optimized
			gorun --nproc 2 torch-ddp --steps 4 --interposer optimized`,
		prints: `(?s)ms_per_step=` +
			`.*argmin: 3 steps, verified.*balanced: 3 steps, verified.*torch-ddp: 4 steps, verified`,
	},
	// There is no cluster here, so the manifest's command runs as its two pods, on loopback.
	"kubernetes.yaml": {
		script: `
			command=$(sed -n 's/^ *command: \[\(.*\)\]$/\1/p' examples/kubernetes.yaml |
				tr -d , | sed 's/train-0.train/127.0.0.1/; s/=gpu/=2/')
			free_port='import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
			export GORUN_TOKEN=a-secret-for-this-test PET_MASTER_PORT=$(python -c "$free_port")

			cd "$1"
			JOB_COMPLETION_INDEX=1 $command &
			JOB_COMPLETION_INDEX=0 $command
			wait $!`,
		prints: `rank 3 of 4`,
	},
}

// checkoutWithExamples returns a checkout whose example plugins are built.
func checkoutWithExamples(t *testing.T) string {
	needInstalled(t)
	checkout := clone(t)
	needExamples(t)
	return checkout
}

func TestEveryExample(t *testing.T) {
	t.Parallel()
	checkout := checkoutWithExamples(t)

	entries, err := os.ReadDir(filepath.Join(checkout, "examples"))
	if err != nil {
		t.Fatal(err)
	}

	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) {
			if example, isListed := examples[entry.Name()]; isListed {
				example.run(t, checkout)
			} else {
				checkAnotherTestRuns(t, checkout, "examples/"+entry.Name())
			}
		})
	}
}

func (e example) run(t *testing.T, checkout string) {
	const prelude = "export GORUN_PLUGIN_PATH=build/plugins:examples/pytorch PYTHONPATH=$PWD/plugins/python/src\n"

	usersDir := t.TempDir()
	addUsersFiles(t, usersDir)

	output := succeed(t, checkout, prelude+e.script, usersDir)
	if !regexp.MustCompile(e.prints).MatchString(output.Stdout + output.Stderr) {
		t.Errorf("want %s in %+v", e.prints, output)
	}
}

func checkAnotherTestRuns(t *testing.T, checkout, path string) {
	if shell(checkout, `grep -rqF --include='*_test.go' --include='*.txtar' "$1" tests`, path).Status != 0 {
		t.Errorf("no test runs %s", path)
	}
}

func TestTheCountingExampleAgreesWithTheWorkload(t *testing.T) {
	t.Parallel()
	const steps = 3

	output := succeed(t, checkoutWithExamples(t), `
		export GORUN_PLUGIN_PATH=build/plugins
		gorun --nproc 2 kernel-storm --case balanced --steps 3 --interposer count-calls --json`)

	var launches, allocations, copies, synchronisations int64
	_, counts, _ := strings.Cut(output.Stderr, "count-calls: ")
	_, err := fmt.Sscanf(counts, "%d launches, %d allocations, %d copies, %d synchronisations",
		&launches, &allocations, &copies, &synchronisations)
	if err != nil {
		t.Fatalf("%v: %+v", err, output)
	}

	// The interposer also sees the warm-up, which is a whole number of steps more.
	launchesPerStep := decode[results.Result](t, output).Cases[0].Counters["launches"] / steps
	stepsSeen := launches / launchesPerStep
	if launches%launchesPerStep != 0 || stepsSeen <= steps || synchronisations < stepsSeen {
		t.Errorf("%s with %d launches a step", counts, launchesPerStep)
	}
}
