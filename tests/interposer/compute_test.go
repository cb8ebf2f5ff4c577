package interposer

import (
	"math"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/tests/kit"
)

// These tests tell a limit that holds from one that leaks. Their kernels sleep, and report the time
// that they really took, so a busy machine moves them little. The benchmarks have the fine figures.
const tolerance = 8

func (j job) expectShare(want float64, args ...string) {
	j.Helper()
	if output := j.try(args...); output.Status != 0 || math.Abs(output.Figures("share")[0]-want) > tolerance {
		j.Errorf("%q: want a share of %v: %+v", args, want, output)
	}
}

// [HAMi#1445, HAMi-core#274, HAMi-core#112, HAMi-core#199]
func TestEveryKindOfLaunchIsLimited(t *testing.T) {
	var runs sync.WaitGroup
	for _, scenario := range []string{
		"share stream 200", "share stream 20000", "share graph 200", "share legacy 2000", "share ptsz 2000",
		"share ex 2000", "share cooperative 2000", "share throwaway 5000", "share_after_fork stream 2000",
	} {
		runs.Go(func() {
			newJob(t, "CUDA_DEVICE_SM_LIMIT=30", "GORUN_CPU_NVML_PID=0").expectShare(30, append(strings.Fields(scenario), "2")...)
		})
	}
	runs.Wait()
}

// [HAMi-core#314]
func TestEachJobGetsItsShare(t *testing.T) {
	var runs sync.WaitGroup
	dir := t.TempDir()
	for limit, want := range map[string]float64{"30": 30, "60": 60} {
		runs.Go(func() {
			newJob(t, "CUDA_DEVICE_SM_LIMIT="+limit, "GORUN_GPU_CLOCK_DIR="+dir, "SHARED_DEVICE="+filepath.Join(dir, "device")).
				expectShare(want, "share", "stream", "2000", "2", "0")
		})
	}
	// The share is the job's, however many processes it has.
	pair := newJob(t, "CUDA_DEVICE_SM_LIMIT=40", "SHARED_DEVICE="+filepath.Join(dir, "another"))
	for range 2 {
		runs.Go(func() { pair.expectShare(20, "share", "stream", "2000", "2", "0") })
	}
	runs.Wait()
}

func TestAJobWithinItsShareIsNotHeld(t *testing.T) {
	t.Parallel()
	// Waiting for even one of its kernels would take 3 ms.
	if took := newJob(t, "CUDA_DEVICE_SM_LIMIT=25").run("light").Figures("ms"); stats.Median(took) > 2 {
		t.Errorf("its launches took %v ms", took)
	}
}

// [HAMi#1360]
func TestCaptureWorksUnderBothLimits(t *testing.T) {
	t.Parallel()
	newJob(t, capped, "CUDA_DEVICE_SM_LIMIT=60").run("capture")
}

// [HAMi-core#142]
func TestThrottledCollectivesMakeProgress(t *testing.T) {
	var runs sync.WaitGroup
	for _, args := range [][]string{{"1", "0"}, {"1", "5"}, {"2", "5"}} {
		runs.Go(func() {
			step := func(limit string) float64 {
				return newJob(t, "GORUN_CPU_DEVICES=2", "CUDA_DEVICE_SM_LIMIT="+limit).try(append([]string{"collectives"}, args...)...).Figures("ms")[0]
			}
			// At a share of 40 a step would ideally take 2.5 times as long. A stall makes that thousands.
			if free, limited := step("0"), step("40"); limited > 10*free+2 || (args[1] != "0" && limited < 1.5*free) {
				t.Errorf("%v: %v ms a step, against %v", args, limited, free)
			}
		})
	}
	newJob(t, "CUDA_DEVICE_SM_LIMIT=40").run("self_dependent")
	runs.Wait()
}

func TestGorunPassesItsLimitsOn(t *testing.T) {
	t.Parallel()
	output := kit.Run(nil, kit.Gorun(), "--device", "cpu", "--interposer", "optimized", "--gpu-compute", "30", "--gpu-memory", "1g",
		"sh", "-c", `"$0" total && "$0" share stream 2000 1.5`, kit.Fixture("limits"))
	if output.Status != 0 || output.Figures("total")[0] != 1<<30 || math.Abs(output.Figures("share")[0]-30) > tolerance {
		t.Errorf("%+v", output)
	}
}
