package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// [pytorch#154849, #119856]
func TestSignalsReachEachRankOnceAndASuspendedJobGoesOn(t *testing.T) {
	// Each rank logs s when it starts, u on SIGUSR1 and t on SIGTERM. Rank 1 is slow to end, and must be given time.
	const script = `
		trap 'printf u >> "$0"' USR1
		trap 'sleep 0.$((RANK * 4)); printf t >> "$0"; exit 1' TERM
		printf s >> "$0"
		while :; do sleep 0.02; done`

	log := filepath.Join(t.TempDir(), "log")
	b := startGorun(t, "-n", "2", "--max-restarts", "3", "sh", "-c", script, log)
	awaitContent(t, log, "ss")

	b.signal(t, syscall.SIGTSTP)
	eventually(t, "gorun and its two ranks are stopped", func() bool {
		pids := b.processes("trap")
		return len(pids) >= 3 && allStopped(pids)
	})
	b.signal(t, syscall.SIGCONT)

	b.signal(t, syscall.SIGUSR1)
	awaitContent(t, log, "ssuu")

	b.signal(t, syscall.SIGTERM)
	if status := b.exitStatus(); status != 143 {
		t.Errorf("exit status %d, want 143", status)
	}
	awaitContent(t, log, "ssuutt")
}

func allStopped(pids []int) bool {
	for _, pid := range pids {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))

		isStopped := strings.Contains(string(stat), ") T ")
		isInVforkOfStoppedChild := strings.Contains(string(stat), ") D ")
		if !isStopped && !isInVforkOfStoppedChild {
			return false
		}
	}
	return true
}

// [ompi#10586]
func TestAThousandLaunchesNeverHang(t *testing.T) {
	t.Parallel()

	succeed(t, nil, "sh", "-c", `seq 1000 | xargs -P 4 -I{} "$0" -n 2 --timeout 1m /bin/true`, kit.Gorun())
}
