package interposer

import "testing"

func TestTheCPUDriverAloneAndUnderTheLibrary(t *testing.T) {
	t.Parallel()

	scenarios := []string{
		"later_forms", "abandoned_capture", "forked_capture", "own_stream_in_two_contexts",
		"pointer_attributes", "mapping_rules", "exported_memory", "context_stack",
	}
	for _, scenario := range scenarios {
		t.Run(scenario, func(t *testing.T) {
			newJob(t, twoDevices, noLibrary).run(scenario)
			newJob(t, twoDevices, capped, "CUDA_DEVICE_SM_LIMIT=50").run(scenario)
		})
	}
}

func TestEveryCopyAndMemsetIsWrappedAndMovesTheRightBytes(t *testing.T) {
	t.Parallel()

	newJob(t, noLibrary).run("copy_forms")
	newJob(t, capped).run("copy_forms", "libgorun-optimized.so")
	newJob(t, swapEnv(t.TempDir())...).run("copy_forms", "libgorun-optimized.so")
	newJob(t, "CUDA_DEVICE_SM_LIMIT=50", "GORUN_CPU_DEVICE_DIR="+t.TempDir()).run("copy_forms", "libgorun-optimized.so")
}
