package interposer

import (
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// Each log statement reads the environment, which is most of the old HAMi's cost on PyTorch.
func TestTheModelRunsAsManyLogStatementsAsTheOldHAMiDidOnPyTorch(t *testing.T) {
	t.Parallel()

	const loggedInAStep = 29422

	job := newJob(t, "LD_PRELOAD="+kit.Path("lib/gorun/hami-model/libgorun-hami-model.so"), "LIBCUDA_LOG_LEVEL=4")
	lines := func(steps string) int {
		return strings.Count(job.run("pytorch_step", steps).Stderr, "\n")
	}

	if got := lines("2") - lines("1"); got != loggedInAStep {
		t.Errorf("a step logged %d lines, want %d", got, loggedInAStep)
	}
}
