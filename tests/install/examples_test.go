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

// examples holds, for entries of that directory, a script and a pattern for what it must print.
// In a script, $1 is a directory with the user's train.py.
var examples = map[string]struct{ script, prints string }{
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
	"pytorch": {
		script: `
			python examples/pytorch/balanced_loop.py --batch 64 --centroids 16
			gorun torch-balanced --batch 300 --centroids 70 --steps 3 --interposer optimized
			gorun --nproc 2 torch-ddp --steps 4 --interposer optimized`,
		prints: `(?s)ms_per_step=` +
			`.*argmin: 3 steps, verified.*balanced: 3 steps, verified.*torch-ddp: 4 steps, verified`,
	},
	// There is no cluster here, so the manifest's command runs twice on loopback, as its two pods.
	"kubernetes.yaml": {
		script: `
			command=$(sed -n 's/^ *command: \[\(.*\)\]$/\1/p' examples/kubernetes.yaml | tr -d ,)
			command=$(sed 's/train-0.train/127.0.0.1/; s/=gpu/=2/' <<<"$command")
			port=$(python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')

			cd "$1"
			export GORUN_TOKEN=a-secret-for-this-test PET_MASTER_PORT=$port
			JOB_COMPLETION_INDEX=1 $command &
			JOB_COMPLETION_INDEX=0 $command
			wait $!`,
		prints: `rank 3 of 4`,
	},
}

// cloneWithExamples returns a checkout whose examples are built.
func cloneWithExamples(t *testing.T) string {
	t.Helper()
	needInstalled(t)

	dir := clone(t)
	needExamples(t)

	return dir
}

func TestEveryExample(t *testing.T) {
	t.Parallel()

	dir := cloneWithExamples(t)

	entries, err := os.ReadDir(filepath.Join(dir, "examples"))
	if err != nil {
		t.Fatal(err)
	}

	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) { checkExample(t, dir, entry.Name()) })
	}
}

func checkExample(t *testing.T, checkout, name string) {
	example, hasScript := examples[name]
	if !hasScript {
		// An example needs no script here if another test runs it by its path.
		succeed(t, checkout, `grep -rqF --include='*_test.go' --include='*.txtar' "examples/$1" tests ||
			{ echo "no test runs examples/$1"; exit 1; }`, name)

		return
	}

	const searchPaths = "export GORUN_PLUGIN_PATH=build/plugins:examples/pytorch PYTHONPATH=$PWD/plugins/python/src\n"

	output := succeed(t, checkout, searchPaths+example.script, withUsersFiles(t, t.TempDir()))
	if !regexp.MustCompile(example.prints).MatchString(output.Stdout + output.Stderr) {
		t.Errorf("want %s in %+v", example.prints, output)
	}
}

func TestTheCountingExampleAgreesWithTheWorkload(t *testing.T) {
	t.Parallel()

	const measuredSteps = 3

	output := succeed(t, cloneWithExamples(t), `GORUN_PLUGIN_PATH=build/plugins \
		gorun --nproc 2 kernel-storm --case balanced --steps "$1" --interposer count-calls --json`,
		fmt.Sprint(measuredSteps))

	var launches, allocations, copies, synchronisations int64

	_, counts, _ := strings.Cut(output.Stderr, "count-calls: ")

	_, err := fmt.Sscanf(counts, "%d launches, %d allocations, %d copies, %d synchronisations",
		&launches, &allocations, &copies, &synchronisations)
	if err != nil {
		t.Fatalf("%v: %+v", err, output)
	}

	// The interposer also sees the warm-up, which is a whole number of steps more.
	launchesPerStep := decode[results.Result](t, output).Cases[0].Counters["launches"] / measuredSteps
	stepsSeen := launches / launchesPerStep

	if launches%launchesPerStep != 0 || stepsSeen <= measuredSteps {
		t.Errorf("%d launches are not over %d whole steps of %d", launches, measuredSteps, launchesPerStep)
	}

	if synchronisations < stepsSeen {
		t.Errorf("%d synchronisations in %d steps", synchronisations, stepsSeen)
	}
}
