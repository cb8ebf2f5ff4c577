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
