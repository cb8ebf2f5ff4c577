package interposer

import "testing"

// newTenant returns a job that takes turns in the node directory dir.
func newTenant(t *testing.T, dir string, env ...string) job {
	return newJob(t, append(env, "GORUN_GPU_CLOCK_DIR="+dir)...)
}

func TestAThousandKillsOfNeighboursCauseNoHangAndLiftNoCap(t *testing.T) {
	t.Parallel()

	newTenant(t, t.TempDir(), capped, "CUDA_TASK_PRIORITY=1").run("neighbours_die", "1000")
}

func TestASpoiledTableCausesNoHangAndLiftsNoCap(t *testing.T) {
	t.Parallel()

	for _, setting := range []string{"CUDA_TASK_PRIORITY=2", "CUDA_DEVICE_SM_LIMIT=50"} {
		newTenant(t, t.TempDir(), capped, setting).run("table_is_spoiled", "1000")
	}
}
