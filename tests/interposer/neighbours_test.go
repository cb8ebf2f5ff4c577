package interposer

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// node is a directory in which jobs share the CPU driver's device, and take turns on it.
type node struct {
	t   *testing.T
	dir string
}

func newNode(t *testing.T) node {
	return node{t: t, dir: t.TempDir()}
}

func (n node) newJob(env ...string) job {
	return newJob(n.t, append(env, "GORUN_GPU_CLOCK_DIR="+n.dir, "GORUN_CPU_DEVICE_DIR="+n.dir)...)
}

// [HAMi-core#314]
func TestEachJobGetsItsShare(t *testing.T) {
	var runs sync.WaitGroup
	defer runs.Wait()

	start := func(name string, job job, want float64) {
		runs.Go(func() {
			checkShare(t, name, job.try("share", "stream", "2000", "2", "0"), want)
		})
	}

	limited := newNode(t)
	start("the smaller of two jobs", limited.newJob("CUDA_DEVICE_SM_LIMIT=20"), 20)
	start("the larger of two jobs", limited.newJob("CUDA_DEVICE_SM_LIMIT=50"), 50)
}

// How the processes divide the job's share is not promised, so only the sum is checked. They have no warm-up, which one
// could finish long before the other: the two shares must be of the same time.
func TestAJobsProcessesHaveOneShareBetweenThem(t *testing.T) {
	job := newNode(t).newJob("CUDA_DEVICE_SM_LIMIT=40")

	var (
		tenants [2]*kit.Tenant
		shares  [2]float64
		errs    [2]error
		runs    sync.WaitGroup
	)

	for i := range tenants {
		tenant, err := kit.StartTenant(job.environment(), kit.Fixture("limits"), "tenant")
		if err != nil {
			t.Fatal(err)
		}
		defer tenant.Kill()

		tenants[i] = tenant
	}

	for i, tenant := range tenants {
		runs.Go(func() { shares[i], errs[i] = tenant.Ask("share 2") })
	}
	runs.Wait()

	if err := errors.Join(errs[:]...); err != nil {
		t.Fatal(err)
	}
	if sum := shares[0] + shares[1]; sum < 40-2*shareTolerance || sum > 40+2*shareTolerance {
		t.Errorf("two processes of a job with a share of 40 got %v", shares)
	}
}

// startBusyJobs runs jobs that each want the whole device. The function that it returns waits for their shares.
func startBusyJobs(t *testing.T, jobs ...job) func() []float64 {
	var runs sync.WaitGroup
	shares := make([]float64, len(jobs))

	for i, job := range jobs {
		runs.Go(func() {
			printed, err := numbers(job.try("share", "stream", "2000", "1.5", "0"), "share")
			if err != nil {
				t.Error(err)
				return
			}
			shares[i] = printed[0]
		})
	}

	return func() []float64 {
		runs.Wait()
		return shares
	}
}

// The GPU's own time slices would give each of two jobs half. The simulation in unit/ has the exact figures.
func TestPrioritiesAndBurst(t *testing.T) {
	bursting := []string{"CUDA_DEVICE_SM_LIMIT=20", "GORUN_GPU_BURST=1"}
	first, second := newNode(t), newNode(t)

	waitForPriorities := startBusyJobs(t, first.newJob("CUDA_TASK_PRIORITY=0"), first.newJob())
	waitForNeighbours := startBusyJobs(t, second.newJob(bursting...), second.newJob())
	waitForLoneJob := startBusyJobs(t, newNode(t).newJob(bursting...))

	// The lower priority is still warming up when the higher one ends, so its own share says nothing.
	if shares := waitForPriorities(); shares[0] <= 65 {
		t.Errorf("a high priority, beside a job that asked for nothing, got %v", shares[0])
	}
	if shares := waitForNeighbours(); shares[0] == 0 || shares[1] <= 2*shares[0] {
		t.Errorf("a share of 20 with burst and a job that asked for nothing got %v", shares)
	}
	if shares := waitForLoneJob(); shares[0] <= 2*20 {
		t.Errorf("a share of 20 with burst, alone, got %v", shares)
	}
}

func TestANeighbourThatTakesNoTurnsIsReported(t *testing.T) {
	t.Parallel()

	warning := newNode(t).newJob("CUDA_TASK_PRIORITY=0").run("beside_an_outsider").Stdout
	if !strings.Contains(warning, "device 0 has 1 other process(es) that take no turns") {
		t.Errorf("the warning is %q", warning)
	}
}

func TestAThousandKillsOfNeighboursCauseNoHangAndLiftNoCap(t *testing.T) {
	t.Parallel()

	newNode(t).newJob(capped, "CUDA_TASK_PRIORITY=1").run("neighbours_die", "1000")
}

func TestASpoiledTableCausesNoHangAndLiftsNoCap(t *testing.T) {
	t.Parallel()

	for _, setting := range []string{"CUDA_TASK_PRIORITY=2", "CUDA_DEVICE_SM_LIMIT=50"} {
		newNode(t).newJob(capped, setting).run("table_is_spoiled", "1000")
	}
}
