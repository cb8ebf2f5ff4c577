package e2e

import (
	"errors"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/gorun/gorun/tests/kit"
)

// endlessJob runs until something ends it.
type endlessJob struct {
	args []string
	// The job is running when so many processes have the text in their command line.
	text  string
	count int
}

var endlessJobs = map[string]endlessJob{
	"workload": {
		args:  []string{"-n", "3", "combined", "--interposer", "optimized", "--duration", "10m"},
		text:  "__workload",
		count: 3,
	},
	// Each rank has a child in a session of its own, an orphan and a plain child.
	"program": {
		args:  []string{"-n", "2", "sh", "-c", "setsid sleep 987 & (sleep 987 &); sleep 987"},
		text:  "sleep\x00987",
		count: 6,
	},
}

// jobEnding is a way to end a job, and the exit status that gorun then has.
type jobEnding struct {
	end    func(*background) error
	status int
}

var jobEndings = map[string]jobEnding{
	"Ctrl-C":                     {signalGroup(syscall.SIGINT), 130},
	"SIGTERM":                    {signalGorun(syscall.SIGTERM), 143},
	"SIGKILL":                    {signalGorun(syscall.SIGKILL), kit.NoStatus},
	"SIGKILL to the group":       {signalGroup(syscall.SIGKILL), kit.NoStatus},
	"SIGKILL to the supervisors": {killSupervisors, 1},
}

func signalGorun(signal syscall.Signal) func(*background) error {
	return func(b *background) error { return b.Process.Signal(signal) }
}

func signalGroup(signal syscall.Signal) func(*background) error {
	return func(b *background) error { return syscall.Kill(-b.Process.Pid, signal) }
}

func killSupervisors(b *background) error {
	supervisors := b.processes("rank-supervisor")
	if len(supervisors) == 0 {
		return errors.New("the job has no supervisor")
	}

	for _, pid := range supervisors {
		// gorun may already have ended one, on the death of another.
		if err := syscall.Kill(pid, syscall.SIGKILL); err != nil && !errors.Is(err, syscall.ESRCH) {
			return err
		}
	}
	return nil
}

func TestNothingIsLeftBehind(t *testing.T) {
	for jobName, job := range endlessJobs {
		for endingName, ending := range jobEndings {
			t.Run(jobName+"/"+endingName, func(t *testing.T) { checkNothingIsLeft(t, job, ending) })
		}
	}
}

func checkNothingIsLeft(t *testing.T, job endlessJob, ending jobEnding) {
	b := startGorun(t, job.args...)
	eventually(t, "the ranks run", func() bool { return len(b.processes(job.text)) == job.count })
	time.Sleep(200 * time.Millisecond) // so that the end usually comes during a step, and not during set-up

	if err := ending.end(b); err != nil {
		t.Fatal(err)
	}
	if status := b.exitStatus(); status != ending.status {
		t.Errorf("exit status %d, want %d: %s", status, ending.status, &b.stderr)
	}

	eventually(t, "no process lives", func() bool { return len(b.processes("")) == 0 })
	if left, err := os.ReadDir(b.tmp); err != nil || len(left) > 0 {
		t.Errorf("left in the temporary directory: %v, %v", left, err)
	}
}
