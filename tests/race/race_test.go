// Package race runs whole jobs under a gorun that is built with the race detector.
//
// `go test -race` only sees the goroutines that a package's own tests start. Most of gorun's meet only in a real job:
// the monitor, the output relays, the rendezvous and the plugin host.
package race

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"

	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/tests/kit"
)

// jobs are shell scripts that must succeed. None depends on speed, since the detector slows everything.
var jobs = map[string]string{
	"workload": `
		gorun -n 3 combined --interposer optimized --gpu-memory 1g --centroids 16 --steps 3 --trace trace
		gorun trace summary trace`,
	"crashed workload": `
		crashing=$SABOTEUR:env.SABOTAGE_RANK=1:env.SABOTAGE_CRASH=20
		exits 137 gorun -n 2 combined --centroids 16 --interposer "$crashing"`,
	"program with restarts and logs": `
		echo input | gorun -n 4 --max-restarts 1 --tag-output --log-dir logs --stall-timeout 5m \
			sh -c 'cat; seq 1000; seq 1000 >&2; [ $RANK$TORCHELASTIC_RESTART_COUNT != 20 ]'`,
	"timeout": `
		exits 124 gorun -n 2 --timeout 1s sleep 600`,
	"two nodes": `
		node() { gorun --nnodes 2 --rdzv-endpoint 127.0.0.1:$PORT -n 2 allreduce --steps 3; }
		node &
		node
		wait $!`,
	"sweep": `
		gorun sweep allreduce -n 2 --rounds 2 --steps 3 --out workload
		gorun sweep --rounds 2 --metric 'took (\d+)' --out program -- echo took 5
		gorun report workload --out report.html`,
	"isolate": `
		gorun isolate --interposer none --victim stress/alloc --neighbour stress/memory --duration 20ms --rounds 1 \
			--threshold 0`,
	"hunt": `
		gorun hunt stress --case launches --range launches=10:20 --threshold 1000 --duration 10ms --trials 2`,
	"plugins": `
		gorun list
		gorun plugin check combined --param centroids=16`,
}

// prelude defines `exits STATUS COMMAND...`, for a command that must fail.
const prelude = `
	set -e
	exits() { want=$1; shift; status=0; "$@" || status=$?; [ $status = $want ]; }`

func TestJobsHaveNoDataRace(t *testing.T) {
	bin := buildWithRaceDetector(t)

	for name, script := range jobs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runJob(t, bin, script)
		})
	}
}

// buildWithRaceDetector builds gorun in build/race, and returns the directory of the binary.
func buildWithRaceDetector(t *testing.T) string {
	// With a cold cache this takes longer than kit.Run allows.
	build := exec.CommandContext(t.Context(), "make", "-C", kit.Path(""), "build", "TREE=build/race/")
	build.Env = append(os.Environ(), "GOFLAGS=-race")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	gorun := kit.Path("build/race/bin/gorun")
	info, err := buildinfo.ReadFile(gorun)
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Fatalf("%s has no race detector", gorun)
	}
	return filepath.Dir(gorun)
}

// runJob runs a script, and fails for each race that any of its processes reported.
func runJob(t *testing.T, bin, script string) {
	port, reservation, err := launcher.ReservePort()
	if err != nil {
		t.Fatal(err)
	}
	defer reservation.Close()

	// The reports go to files, since gorun may capture a process's output, or kill it before it can exit with one.
	reportDir := t.TempDir()
	env := []string{
		"GORACE=log_path=" + reportDir + "/race atexit_sleep_ms=0",
		"PATH=" + bin + ":" + os.Getenv("PATH"),
		"PORT=" + strconv.Itoa(port),
		"SABOTEUR=" + kit.Saboteur(),
		"GORUN_TOKEN=race",
		"CUDA_VISIBLE_DEVICES=",
	}
	if err := kit.Run(env, "env", "-C", t.TempDir(), "sh", "-c", prelude+script).Err(); err != nil {
		t.Error(err)
	}

	reports, _ := filepath.Glob(reportDir + "/race.*")
	for _, path := range reports {
		report, _ := os.ReadFile(path)
		t.Errorf("%s", report)
	}
}
