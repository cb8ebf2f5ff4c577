package interposer

import (
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// swapEnv returns the variables under which tenants swap on shared CPU devices of 64 MiB. They meet in dir.
func swapEnv(dir string) []string {
	return []string{
		"GORUN_GPU_SWAP=1",
		"GORUN_GPU_CLOCK_DIR=" + dir,
		"GORUN_CPU_DEVICE_DIR=" + dir,
		"GORUN_CPU_MEMORY=67108864",
		twoDevices,
	}
}

func newSwappingJob(t *testing.T, env ...string) job {
	return newJob(t, slices.Concat(swapEnv(t.TempDir()), env)...)
}

// swapTenantScenarios check their own results, as kit.SwapMemoryScenarios do, but run only on the CPU driver.
var swapTenantScenarios = []string{
	"swap_chaos kill 12", "swap_chaos stop 8", "swap_chaos spoil 12",
	"swap_collectives one-gpu 10", "swap_collectives two-gpus 10", "swap_self_dependent", "swap_two_devices",
	"swap_exported_handle", "swap_threads 10", "swap_late_ranks 10 0 10", "swap_late_ranks 8 6 8",
	"swap_reserved_room", "swap_room_is_taken",
}

func TestSwapKeepsEveryProgramsData(t *testing.T) {
	t.Parallel()

	for _, scenario := range slices.Concat(kit.SwapMemoryScenarios, swapTenantScenarios) {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()

			newSwappingJob(t).run(strings.Fields(scenario)...)
		})
	}
}

func TestSwappedMemoryAnswersQueriesAsTheDriversOwnDoes(t *testing.T) {
	t.Parallel()

	newJob(t, noLibrary).run("swap_queries")
}

func TestFourTenantsOfThreeTimesTheFreeMemoryTakeTurns(t *testing.T) {
	t.Parallel()

	// Four contexts leave 32 MiB.
	output := newSwappingJob(t).run("swap_turns", "4", "24", "24")
	if switches := output.Figures("switches")[0]; switches < 18 || switches > 24 {
		t.Errorf("%v of 24 answers followed a switch, want nearly all", switches)
	}
}

func TestOnlyAsMuchLeavesAsIsNeeded(t *testing.T) {
	t.Parallel()

	// Two contexts leave 48 MiB, of which 4 are headroom. A stale row may cost a chunk of 2 MiB more.
	output := newSwappingJob(t).run("swap_turns", "2", "26", "10")
	if most := output.Figures("most_swapped_mib")[0]; most < 4 || most > 12 {
		t.Errorf("a tenant had %v MiB out, want about 8", most)
	}
}

func TestAnAllocationIsNotMovedOutWhileItIsBeingMade(t *testing.T) {
	t.Parallel()

	// The headroom is two chunks of 128 MiB, and a stale row may cost a few more.
	output := newSwappingJob(t, "GORUN_CPU_MEMORY=8589934592").run("swap_large_allocation")
	if most := output.Figures("most_swapped_mib")[0]; most > 512 {
		t.Errorf("%v MiB were moved out for a job of 2 MiB", most)
	}
}

func TestTenantsThatFitTogetherNeverSwap(t *testing.T) {
	t.Parallel()

	output := newSwappingJob(t, "LIBCUDA_LOG_LEVEL=4").run("swap_turns", "2", "22", "10")
	if strings.Contains(output.Stderr, "moved") {
		t.Errorf("memory moved: %s", output.Stderr)
	}
}

func TestTheSchedulerKnowsWhoIsSwappedOut(t *testing.T) {
	t.Parallel()

	newSwappingJob(t).run("swap_tells_the_scheduler")
}

func TestAWaitForAStoppedHolderEndsAndNamesIt(t *testing.T) {
	t.Parallel()

	output := newSwappingJob(t, "GORUN_GPU_SWAP_TIMEOUT=2").run("swap_stopped_holder")
	for _, want := range []string{"sleeper (pid ", "holds 32 MiB", "is stopped", "GORUN_GPU_SWAP_TIMEOUT"} {
		if !strings.Contains(output.Stderr, want) {
			t.Errorf("the error lacks %q: %s", want, output.Stderr)
		}
	}
}

func TestAMoveThatGetsNowhereIsNoOrdinaryWait(t *testing.T) {
	t.Parallel()

	output := newSwappingJob(t, "GORUN_GPU_SWAP_TIMEOUT=3").run("swap_stalled_fetch")
	if !strings.Contains(output.Stderr, "waiting for GPU memory: ") {
		t.Errorf("there was no warning: %s", output.Stderr)
	}
}

func TestAnAllocationFailsPastTheHostMemoryLimit(t *testing.T) {
	t.Parallel()

	output := newSwappingJob(t).run("swap_host_limit")
	if !strings.Contains(output.Stderr, "GORUN_GPU_SWAP_LIMIT") {
		t.Errorf("the refusal does not name its remedy: %s", output.Stderr)
	}
}

func TestSwappedMemoryStillCountsAgainstTheCap(t *testing.T) {
	t.Parallel()

	newSwappingJob(t, "CUDA_DEVICE_MEMORY_LIMIT=32m").run("swap_capped")
}

func TestWhichVariablesTurnSwapOn(t *testing.T) {
	t.Parallel()

	tests := []struct {
		env   []string
		swaps bool
	}{
		{[]string{"GORUN_GPU_SWAP="}, false},
		{[]string{"GORUN_GPU_SWAP=True\r"}, true},
		{[]string{"GORUN_GPU_SWAP=", "CUDA_OVERSUBSCRIBE=true"}, true},
		{[]string{"GORUN_GPU_SWAP=0", "CUDA_OVERSUBSCRIBE=true"}, false},
		{[]string{"GPU_CORE_UTILIZATION_POLICY=disable"}, false},
	}
	for _, test := range tests {
		output := newSwappingJob(t, test.env...).run("swap_is_hooked")
		if swaps := output.Stdout == "hooked\n"; swaps != test.swaps {
			t.Errorf("with %q, allocations are %s", test.env, output.Stdout)
		}
	}
}

func TestAMalformedSwapVariableIsNamed(t *testing.T) {
	t.Parallel()

	for _, setting := range []string{"GORUN_GPU_SWAP=maybe", "GORUN_GPU_SWAP_LIMIT=lots", "GORUN_GPU_SWAP_TIMEOUT=0"} {
		name, _, _ := strings.Cut(setting, "=")
		output := newSwappingJob(t, setting).try("total_memory")
		if output.Status == 0 || !strings.Contains(output.Stderr, name+"=") {
			t.Errorf("with %s: %+v", setting, output)
		}
	}
}
