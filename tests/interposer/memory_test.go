package interposer

import (
	"strings"
	"testing"

	"github.com/gorun/gorun/native/cuda"
)

// [HAMi#662, HAMi-core#93, HAMi-core#243] Each refusal is error 2, whether NVML's PIDs are right, wrong or missing.
func TestEveryKindOfMemoryIsCapped(t *testing.T) {
	t.Parallel()

	for _, nvml := range []string{"GORUN_CPU_NVML_PID=", nvmlShowsHostPID, nvmlShowsNoPID} {
		for _, kind := range cuda.MemoryKinds {
			t.Run(kind+"/"+nvml, func(t *testing.T) {
				newJob(t, capped, nvml).run("kind", kind)
			})
		}
	}
}

func TestMemoryScenarios(t *testing.T) {
	t.Parallel()

	tests := []struct{ name, scenario string }{
		{"pools count, and unknown frees reach the driver [HAMi-core#93]", "cached_pool"},
		{"cuMemCreate needs no context, and host memory does not count [HAMi-core#172, HAMi#1853]", "virtual_lifetime"},
		{"contexts count until they are destroyed", "contexts"},
		{"random use returns to the baseline [HAMi#1181]", "churn"},
		{"racing processes never exceed the cap [HAMi-core#273]", "race"},
		{"a stopped peer blocks nobody [HAMi-core#86]", "stops"},
		{"256 processes join without a context [HAMi#1662]", "crowd 256"},
		{"a forked child has its own slot, and its exit leaves the parent's alone [HAMi-core#199]", "fork"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			scenario := strings.Fields(test.scenario)
			newJob(t, capped).run(scenario...)
			newJob(t, capped, nvmlShowsNoPID).run(scenario...)
		})
	}
}

// [HAMi-core#248, HAMi#2500, HAMi-core#191]
func TestAThousandKillsLeaveNoHangAndNoUsage(t *testing.T) {
	t.Parallel()

	newJob(t, capped).run("kills", "1000")
}

// [HAMi#952]
func TestMemoryThatNoHookSawIsCounted(t *testing.T) {
	t.Parallel()

	newJob(t, capped).run("unseen")
	newJob(t, capped, nvmlShowsHostPID).run("unseen")
}

// [HAMi-core#225]
func TestNumberedLimitsFollowThePhysicalGPU(t *testing.T) {
	t.Parallel()

	const want = "total=33554432 used=0\n" + "total=134217728 used=75497472\n"
	for _, visible := range []string{"1", "1,0", "GPU-676f7275-6e2d-6370-752d-646576696301"} {
		job := newJob(t, twoDevices, "CUDA_VISIBLE_DEVICES="+visible,
			"CUDA_DEVICE_MEMORY_LIMIT=32m", "CUDA_DEVICE_MEMORY_LIMIT_1=128m")
		job.expect(want, "place", "0", "1")
	}
}
