package interposer

import (
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

var accidents = []string{"read", "close_all", "remove", "truncate", "shorten", "replace"}

func TestTheCapSurvivesAccidentsToItsFiles(t *testing.T) {
	t.Parallel()

	for _, accident := range accidents {
		t.Run(accident, func(t *testing.T) {
			newJob(t, capped).run("accident", accident)
		})
	}
}

func TestNoMemoryIsGivenOutWhileAMemberIsMissing(t *testing.T) {
	t.Parallel()

	output := newJob(t, capped).run("removed_while_stopped")
	if !strings.Contains(output.Stderr, "resume or end the job's stopped processes") {
		t.Errorf("the refusal does not name its remedy: %s", output.Stderr)
	}
}

func TestAProgramsOwnBusErrorStaysFatal(t *testing.T) {
	t.Parallel()

	newJob(t, capped).run("own_bus_error")
}

// [HAMi#2125]
func TestAProcessInheritsOnlyTheLimitThatItLacks(t *testing.T) {
	t.Parallel()

	tests := map[string][]string{
		"256 MiB\n": {"env", "-u", "CUDA_DEVICE_MEMORY_LIMIT"},
		"128 MiB\n": {"env", "CUDA_DEVICE_MEMORY_LIMIT=128m"},
	}
	gorun := []string{kit.Gorun(), "--device", "cpu", "--interposer", "optimized", "--gpu-memory", "256m"}

	for want, wrapper := range tests {
		output := kit.Run(nil, slices.Concat(gorun, wrapper, []string{kit.Fixture("limits"), "total_memory"})...)
		if !strings.HasSuffix(output.Stdout, want) {
			t.Errorf("under %q: got %+v, want %q", wrapper, output, want)
		}
	}
}

func TestALaterRunOnTheSameCacheHasItsOwnLimit(t *testing.T) {
	t.Parallel()

	job := newJob(t, capped)
	job.expect("256 MiB\n", "total_memory")

	job.env = []string{"CUDA_DEVICE_MEMORY_LIMIT=512m"}
	job.expect("512 MiB\n", "total_memory")

	job.env = nil
	job.expect("512 MiB\n", "total_memory")
}
