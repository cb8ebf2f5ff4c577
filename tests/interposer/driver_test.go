package interposer

import "testing"

func TestTheCPUDriverAloneAndUnderTheLibrary(t *testing.T) {
	t.Parallel()
	for _, scenario := range []string{"later_forms", "abandoned_capture", "forked_capture", "own_stream_in_two_contexts"} {
		t.Run(scenario, func(t *testing.T) {
			newJob(t, "GORUN_CPU_DEVICES=2", "LD_PRELOAD=").run(scenario)
			newJob(t, "GORUN_CPU_DEVICES=2", capped, "CUDA_DEVICE_SM_LIMIT=50").run(scenario)
		})
	}
}
