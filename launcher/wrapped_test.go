package launcher

import (
	"fmt"
	"syscall"
	"testing"
	"time"
)

// startWrapped starts a rank that is a shell, which runs a second shell with the trap. It returns once that is set.
func startWrapped(t *testing.T, trap string, grace time.Duration) (*Job, fmt.Stringer) {
	t.Helper()

	dir := t.TempDir()
	program := fmt.Sprintf("trap %s TERM; sleep 600 & : >%s/ready; while :; do wait; sleep 0.01; done",
		Quote(trap), Quote(dir))

	plan := shellPlan(1, Quote("sh", "-c", program)+"; echo the wrapper went on")
	plan.Grace = grace

	job, output := start(t, plan)
	waitForFiles(t, dir, 1)

	return job, output
}

func TestAWrappedProgramHasTheGraceToFinish(t *testing.T) {
	job, output := startWrapped(t, "sleep 0.2; echo saved; exit", time.Hour)

	job.Stop(syscall.SIGTERM)
	mustSucceed(t, job)

	if output.String() != "saved\n" {
		t.Errorf("the output is %q, want the program's last line", output)
	}
}

func TestAWrappedProgramThatIgnoresTheSignalIsNotWaitedFor(t *testing.T) {
	job, _ := startWrapped(t, "", time.Hour)

	job.Stop(syscall.SIGTERM)
	mustSucceed(t, job)
}

func TestAWrappedProgramIsKilledAfterTheGrace(t *testing.T) {
	job, _ := startWrapped(t, ":", 100*time.Millisecond)

	job.Stop(syscall.SIGTERM)
	mustSucceed(t, job)
}

func TestAWrappedProgramIsKilledOnRequest(t *testing.T) {
	job, _ := startWrapped(t, ":", time.Hour)

	job.Stop(syscall.SIGTERM)
	<-job.Processes[0].Exited()
	job.Stop(syscall.SIGKILL)
	mustSucceed(t, job)
}
