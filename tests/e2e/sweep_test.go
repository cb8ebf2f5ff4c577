package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/tests/kit"
)

func contentOf(t *testing.T, path string) string {
	t.Helper()

	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAKilledSweepResumesWithoutLosingATrial(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "runs")
	args := []string{
		"sweep", "kernel-storm", "--device", "cpu", "--case", "argmin", "--rounds", "12", "--duration", "50ms",
		"--out", dir,
	}

	b := startGorun(t, args...)
	eventually(t, "two rounds are saved", func() bool {
		files, _ := filepath.Glob(dir + "/trials/*.json")
		return len(files) >= 4
	})

	// Stopped, it keeps its lock and cannot finish, however slowly the second sweep starts.
	b.signal(t, syscall.SIGSTOP)
	expectOutput(t, kit.Run(nil, kit.Gorun(), "sweep", "--resume", dir), 2, "another sweep is writing")
	b.signal(t, syscall.SIGKILL)
	b.exitStatus()

	firstTrial := filepath.Join(dir, "trials", "round000-cell000-variant1.json")
	before := contentOf(t, firstTrial)

	summary, err := kit.Decode[results.Summary](append(args, "--resume", "--json")...)
	if err != nil {
		t.Fatal(err)
	}
	if rounds := len(summary.Comparisons[0].RoundRatios); rounds != 12 {
		t.Errorf("%d rounds, want 12", rounds)
	}
	if contentOf(t, firstTrial) != before {
		t.Error("a finished trial was run again")
	}
}

func TestASweepSurvivesAFullDisk(t *testing.T) {
	t.Parallel()

	const script = `
		set -e
		mount -t tmpfs -o size=48k none "$DISK"
		set -- sweep kernel-storm --device cpu --case argmin --rounds 10 --steps 3 --out "$DISK/runs"
		if "$GORUN" "$@"; then exit 9; fi

		mount -o remount,size=4m none "$DISK"
		"$GORUN" "$@" --resume
		echo trials=$(ls "$DISK/runs/trials" | wc -l)`

	inMountNamespace := []string{"unshare", "--map-root-user", "--mount", "sh", "-c"}
	if kit.Run(nil, append(inMountNamespace, "true")...).Status != 0 {
		t.Skip("needs a mount namespace")
	}

	output := kit.Run([]string{"GORUN=" + kit.Gorun(), "DISK=" + t.TempDir()}, append(inMountNamespace, script)...)
	expectOutput(t, output, 0, "no space left on device")
	if strings.Contains(output.Stderr, "gorun: 0 trials are saved") {
		t.Errorf("the disk filled before any trial was saved: %+v", output)
	}
	if strings.Contains(output.Stdout, "warning") || output.Figures("trials")[0] != 20 {
		t.Errorf("want 20 whole trials: %+v", output)
	}
}

func TestVariantsAreShuffledAndPinnedAlike(t *testing.T) {
	t.Parallel()

	// Each trial logs one line: its variant, and the CPUs that rank 1 may use.
	const script = `[ $RANK = 0 ] || echo "${LD_PRELOAD:+ours} $(grep Cpus_allowed_list /proc/self/status)" >> "$0"`

	log := filepath.Join(t.TempDir(), "log")
	succeed(t, nil, kit.Gorun(), "sweep", "--seed", "1", "--rounds", "8", "-n", "2", "--out", t.TempDir(),
		"--", "sh", "-c", script, log)

	trials := strings.Split(strings.TrimSuffix(contentOf(t, log), "\n"), "\n")
	wentFirst, bindings := map[string]bool{}, map[string]bool{}
	for i, line := range trials {
		variant, binding, _ := strings.Cut(line, " ")
		bindings[binding] = true
		if i%2 == 0 {
			wentFirst[variant] = true
		}
	}

	if len(trials) != 16 || len(wentFirst) != 2 {
		t.Errorf("want 8 rounds, in which each variant sometimes goes first: %q", trials)
	}
	if len(bindings) != 1 || bindings[""] {
		t.Errorf("want one set of CPUs: %q", trials)
	}
}
