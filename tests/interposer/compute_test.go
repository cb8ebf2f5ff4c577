package interposer

import (
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/tests/kit"
)

// shareTolerance, in percentage points, tells a limit that holds from one that leaks. The kernels sleep, and report
// the time that they really took, so a busy machine moves a share little. The unit tests and the benchmarks have the
// exact figures.
//
// The tests that measure shares start their own processes together, and do not call t.Parallel, so that they do not
// compete with the other tests for the CPU.
const shareTolerance = 8

// checkShare checks the output of the scenario "share". Any goroutine may call it.
func checkShare(t *testing.T, name string, output kit.Output, want float64) {
	t.Helper()

	shares, err := numbers(output, "share")
	if err != nil {
		t.Errorf("%s: %v", name, err)
		return
	}

	isClose := math.Abs(shares[0]-want) <= shareTolerance // false for NaN too
	if !isClose {
		t.Errorf("%s: got a share of %v%%, want %v%%", name, shares[0], want)
	}
}

// [HAMi#1445, HAMi-core#274, HAMi-core#112, HAMi-core#199]
func TestEveryKindOfLaunchIsLimited(t *testing.T) {
	var runs sync.WaitGroup
	defer runs.Wait()

	for _, scenario := range []string{
		"share stream 200 2",
		"share stream 20000 2",
		"share graph 200 2",
		"share green 2000 2",
		"share legacy 2000 2",
		"share ptsz 2000 2",
		"share ex 2000 2",
		"share cooperative 2000 2",
		"share throwaway 5000 2",
		"share_after_fork stream 2000 2",
		"share_after_abandoned_capture stream 50 2",
	} {
		job := newJob(t, "CUDA_DEVICE_SM_LIMIT=30", nvmlShowsNoPID)
		runs.Go(func() {
			checkShare(t, scenario, job.try(strings.Fields(scenario)...), 30)
		})
	}
}

func TestAJobWithinItsShareIsNotThrottled(t *testing.T) {
	t.Parallel()

	milliseconds, err := numbers(newJob(t, "CUDA_DEVICE_SM_LIMIT=25").try("light"), "ms")
	if err != nil {
		t.Fatal(err)
	}

	// Waiting for even one of its kernels would take 3 ms.
	if stats.Median(milliseconds) > 2 {
		t.Errorf("its launches took %v ms", milliseconds)
	}
}

// [HAMi#1360]
func TestCaptureWorksUnderBothLimits(t *testing.T) {
	t.Parallel()

	newJob(t, capped, "CUDA_DEVICE_SM_LIMIT=60").run("capture")
}

// collective is a setting of the scenario "collectives".
type collective struct {
	name    string
	layout  string // where the two ranks run: one-gpu, two-gpus or two-nodes
	kernels string // between collectives
}

// stepMilliseconds returns the time of one step under a compute limit.
func (c collective) stepMilliseconds(t *testing.T, limit string) (float64, error) {
	job := newJob(t, twoDevices, "CUDA_DEVICE_SM_LIMIT="+limit)
	milliseconds, err := numbers(job.try("collectives", c.layout, c.kernels), "ms")
	if err != nil {
		return 0, err
	}
	return milliseconds[0], nil
}

func (c collective) checkProgress(t *testing.T) {
	unlimited, err := c.stepMilliseconds(t, "0")
	if err != nil {
		t.Errorf("%s, unlimited: %v", c.name, err)
		return
	}
	limited, err := c.stepMilliseconds(t, "40")
	if err != nil {
		t.Errorf("%s, limited: %v", c.name, err)
		return
	}

	// At a share of 40 a step would ideally take 2.5 times as long. A stall makes that thousands.
	if limited > 10*unlimited+2 {
		t.Errorf("%s stalls: %v ms a step, against %v unlimited", c.name, limited, unlimited)
	}
	if c.kernels != "0" && limited < 1.5*unlimited {
		t.Errorf("%s is not throttled: %v ms a step, against %v unlimited", c.name, limited, unlimited)
	}
}

// [HAMi-core#142]
func TestThrottledCollectivesMakeProgress(t *testing.T) {
	var runs sync.WaitGroup
	defer runs.Wait()

	for _, setting := range []collective{
		{name: "collectives alone", layout: "one-gpu", kernels: "0"},
		{name: "two ranks on one GPU", layout: "one-gpu", kernels: "5"},
		{name: "two ranks on two GPUs", layout: "two-gpus", kernels: "5"},
		{name: "two ranks on two nodes", layout: "two-nodes", kernels: "5"},
	} {
		runs.Go(func() { setting.checkProgress(t) })
	}
}

func TestAKernelMayWaitForALaterLaunchDuringAPause(t *testing.T) {
	t.Parallel()

	newJob(t, "CUDA_DEVICE_SM_LIMIT=40").run("self_dependent")
}

func TestAReceiveMayBePostedBeforeTheWorkThatItWaitsFor(t *testing.T) {
	t.Parallel()

	newJob(t, twoDevices, "CUDA_DEVICE_SM_LIMIT=50").run("preposted_receive")
}

func TestGorunPassesItsLimitsOn(t *testing.T) {
	output := kit.Run(nil, kit.Gorun(), "--device", "cpu", "--interposer", "optimized",
		"--gpu-compute", "30", "--gpu-memory", "1g",
		"sh", "-c", `"$0" total && "$0" share stream 2000 1.5`, kit.Fixture("limits"))

	checkShare(t, "--gpu-compute 30", output, 30)
	if totals, err := numbers(output, "total"); err != nil || totals[0] != 1<<30 {
		t.Errorf("--gpu-memory 1g: got the totals %v (%v)", totals, err)
	}
}
