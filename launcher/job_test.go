package launcher

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// patience bounds waits for what must happen. No passing test waits this long.
const patience = time.Minute

func TestMain(m *testing.M) {
	if !SuperviseIfAsked() {
		m.Run()
	}
}

// shellPlan runs the script on each rank, with $RANK set.
func shellPlan(ranks int, script string) Plan {
	plan := Plan{Env: os.Environ(), Grace: patience}

	for rank := range ranks {
		plan.Specs = append(plan.Specs, Spec{
			Rank: rank,
			Path: "/bin/sh",
			Args: []string{"sh", "-c", script},
			Env:  []string{"RANK=" + strconv.Itoa(rank)},
		})
	}

	return plan
}

// startWith starts a job that is killed when the test ends.
func startWith(t *testing.T, plan Plan, files Files) *Job {
	t.Helper()

	job, err := Start(plan, files)
	if err != nil {
		t.Fatal(err)
	}

	t.Cleanup(func() {
		job.Stop(syscall.SIGKILL)
		job.Wait()
	})

	return job
}

// start starts a job whose console is a buffer, to be read once the job is over.
func start(t *testing.T, plan Plan) (*Job, *bytes.Buffer) {
	t.Helper()

	output := new(bytes.Buffer)

	return startWith(t, plan, Files{Stdout: output, Stderr: output}), output
}

func mustSucceed(t *testing.T, job *Job) {
	t.Helper()

	if err := job.Wait().Err(); err != nil {
		t.Fatalf("the job failed: %v", err)
	}
}

func waitUntil(t *testing.T, what string, condition func() bool) {
	t.Helper()

	deadline := time.Now().Add(patience)

	for !condition() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}

		time.Sleep(5 * time.Millisecond)
	}
}

func waitForFiles(t *testing.T, dir string, count int) {
	t.Helper()

	waitUntil(t, fmt.Sprintf("%s has %d files", dir, count), func() bool {
		files, _ := os.ReadDir(dir)

		return len(files) >= count
	})
}

func TestTheFirstFailureIsTheOneNamed(t *testing.T) {
	job, _ := start(t, shellPlan(4, `
		trap 'exit 9' TERM
		if [ $RANK = 2 ]; then
			sleep 0.1
			printf 'a\n10%%\r90%%\n' >&2
			exit 7
		fi
		sleep 600 & wait`))

	failure := job.Wait().Failure
	if failure == nil || failure.Rank != 2 || failure.ExitStatus() != 7 {
		t.Fatalf("the failure is %+v, want status 7 of rank 2", failure)
	}

	if want := []string{"a", "90%"}; !slices.Equal(failure.LastStderr, want) {
		t.Errorf("its last lines are %q, want %q", failure.LastStderr, want)
	}
}

func TestAMissingExecutableIsAFailure(t *testing.T) {
	const missing = "/no/such/program"

	plan := shellPlan(3, "sleep 600")
	plan.Specs[1].Path = missing
	job, _ := start(t, plan)

	failure := job.Wait().Failure
	if failure == nil || failure.ExitStatus() != 127 || !strings.Contains(failure.Error(), missing) {
		t.Errorf("the failure is %+v, want status 127 and the path", failure)
	}
}

func TestGraceLetsRanksFinishAndThenKills(t *testing.T) {
	dir := t.TempDir()
	plan := shellPlan(3, fmt.Sprintf(`
		case $RANK in
			0) trap 'exit 1' TERM;;
			1) trap 'sleep 0.2; echo saved; exit' TERM;;
			2) trap '' TERM;;
		esac
		sleep 600 &
		: >%q/$RANK
		wait`, dir))
	plan.Grace = 3 * time.Second

	job, output := start(t, plan)
	waitForFiles(t, dir, 3)
	job.Stop(syscall.SIGTERM)
	mustSucceed(t, job)

	if output.String() != "saved\n" {
		t.Errorf("the output is %q, want rank 1's last line", output)
	}

	if exit := job.Processes[2].Exit(); exit.Signal != syscall.SIGKILL {
		t.Errorf("rank 2 %v, want SIGKILL", exit)
	}
}

func TestDescendantsDieWithAJobThatSucceeds(t *testing.T) {
	dir := t.TempDir()
	job, _ := start(t, shellPlan(2, fmt.Sprintf(`setsid sleep 600 & touch %q/$!`, dir)))
	mustSucceed(t, job)

	pids, _ := os.ReadDir(dir)
	if len(pids) != 2 {
		t.Fatalf("%d ranks ran, want 2", len(pids))
	}

	for _, pid := range pids {
		if _, err := os.Stat(filepath.Join("/proc", pid.Name())); err == nil {
			t.Errorf("process %s is still alive", pid.Name())
		}
	}
}

func TestEachProcessGetsItsOwnChannelAndNoOther(t *testing.T) {
	const ranks = 255 // more than the kernel passes in one message, and no multiple of specsPerCommand

	var ourEnds, theirEnds []*os.File

	for range ranks {
		ours, theirs, err := SocketPair()
		if err != nil {
			t.Fatal(err)
		}
		defer ours.Close()

		ourEnds = append(ourEnds, ours)
		theirEnds = append(theirEnds, theirs)
	}

	plan := shellPlan(ranks, `
		for fd in 4 5 6 7 8 9 12 20; do
			[ -e /proc/$$/fd/$fd ] && RANK=leak
		done
		printf $RANK >&3`)
	mustSucceed(t, startWith(t, plan, Files{Channels: theirEnds}))

	for rank, channel := range ourEnds {
		text := make([]byte, 8)
		n, _ := channel.Read(text)

		if string(text[:n]) != strconv.Itoa(rank) {
			t.Errorf("rank %d wrote %q", rank, text[:n])
		}
	}
}

func TestCPUBindingAndRawEnvironment(t *testing.T) {
	cpu := slices.Max(AllowedCPUs())

	plan := shellPlan(1, `printf '%s ' "$ODD"; grep Cpus_allowed_list /proc/self/status | cut -f2`)
	plan.Specs[0].CPUs = []int{cpu}
	plan.Specs[0].Env = []string{"ODD=first", "ODD=\xff=b"}

	job, output := start(t, plan)
	mustSucceed(t, job)

	if want := fmt.Sprintf("\xff=b %d\n", cpu); output.String() != want {
		t.Errorf("the output is %q, want %q", output, want)
	}
}
