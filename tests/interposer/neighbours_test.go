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

// sharesTogether starts a process in each job, and returns their shares while they all want the whole device. They
// have no warm-up, which one could finish long before another: the shares must be of the same time.
func sharesTogether(t *testing.T, seconds string, jobs ...job) []float64 {
	t.Helper()

	var tenants []*kit.Tenant
	for _, job := range jobs {
		tenant, err := kit.StartTenant(job.environment(), kit.Fixture("limits"), "tenant")
		if err != nil {
			t.Fatal(err)
		}
		defer tenant.Kill()

		tenants = append(tenants, tenant)
	}

	shares := make([]float64, len(jobs))
	errs := make([]error, len(jobs))

	var runs sync.WaitGroup
	for i, tenant := range tenants {
		runs.Go(func() { shares[i], errs[i] = tenant.Ask("share " + seconds) })
	}
	runs.Wait()

	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	return shares
}

// How the processes divide the job's share is not promised, so only the sum is checked.
func TestAJobsProcessesHaveOneShareBetweenThem(t *testing.T) {
	job := newNode(t).newJob("CUDA_DEVICE_SM_LIMIT=40")

	shares := sharesTogether(t, "2", job, job)
	if sum := shares[0] + shares[1]; sum < 40-2*shareTolerance || sum > 40+2*shareTolerance {
		t.Errorf("two processes of a job with a share of 40 got %v", shares)
	}
}

// The GPU's own time slices would give two jobs the same. The simulation in unit/ has the exact figures.
func TestPrioritiesAndBurst(t *testing.T) {
	node := newNode(t)
	bursting := []string{"CUDA_DEVICE_SM_LIMIT=20", "GORUN_GPU_BURST=1"}

	if shares := sharesTogether(t, "1", node.newJob("CUDA_TASK_PRIORITY=0"), node.newJob()); shares[0] <= 2*shares[1] {
		t.Errorf("a high priority and a job that asked for nothing got %v", shares)
	}

	together := sharesTogether(t, "1", node.newJob(bursting...), node.newJob())
	if together[0] == 0 || together[1] <= 2*together[0] {
		t.Errorf("a share of 20 with burst and a job that asked for nothing got %v", together)
	}

	if shares := sharesTogether(t, "1", node.newJob(bursting...)); shares[0] <= 2*20 {
		t.Errorf("a share of 20 with burst, alone, got %v", shares)
	}
}

func TestQueuedWorkStopsForAHigherPriority(t *testing.T) {
	t.Parallel()

	for _, scenario := range kit.PreemptionScenarios {
		newNode(t).newJob().run(strings.Fields(scenario)...)
	}
}

func TestEveryKindOfWaitEndsAStep(t *testing.T) {
	t.Parallel()

	for _, wait := range []string{"context", "stream", "event", "copy"} {
		newNode(t).newJob("GORUN_GPU_BURST=1").run("steps_are_published", wait)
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

	newNode(t).newJob(capped, "GORUN_GPU_BURST=1").run("neighbours_die", "1000")
}

func TestASpoiledTableCausesNoHangAndLiftsNoCap(t *testing.T) {
	t.Parallel()

	for _, setting := range []string{"CUDA_TASK_PRIORITY=2", "GORUN_GPU_BURST=1", "CUDA_DEVICE_SM_LIMIT=50"} {
		newNode(t).newJob(capped, setting).run("table_is_spoiled", "1000")
	}
}
