//go:build gpu

package gpu

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

type summary struct {
	Diagnosis  struct{ Kind string }
	Stragglers []int
}

func decode[T any](t *testing.T, args ...string) T {
	t.Helper()
	value, err := kit.Decode[T](append(args, "--json")...)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// traced runs a workload, and returns its trace's directory and the stragglers that the run named.
func traced(t *testing.T, args ...string) (dir string, stragglers []int) {
	dir = filepath.Join(t.TempDir(), "trace")
	stragglers = measure(t, append(args, "--trace", dir)...).Cases[0].Stragglers
	t.Log(kit.Run(nil, kit.Gorun(), "trace", "summary", dir).Stdout)
	return dir, stragglers
}

func TestTraceOfBalancedIsLaunchBoundAndShowsWhereOldHAMisTimeGoes(t *testing.T) {
	balanced := []string{"kernel-storm", "--case", "balanced", "--steps", "3"}
	bare, _ := traced(t, balanced...)
	if got := decode[summary](t, "trace", "summary", bare); got.Diagnosis.Kind != "launch-bound" {
		t.Errorf("%+v", got)
	}
	old, _ := traced(t, append(balanced, "--interposer", "hami:lib="+os.Getenv("HAMI_OLD_LIB"))...)
	t.Log(kit.Run(nil, kit.Gorun(), "trace", "diff", bare, old).Stdout)
	if got := decode[struct{ Verdict struct{ Place string } }](t, "trace", "diff", bare, old); got.Verdict.Place != "launch calls" {
		t.Errorf("%+v", got)
	}
}

func TestTraceOfALargeProductIsComputeBound(t *testing.T) {
	dir, _ := traced(t, "stress", "--case", "arithmetic", "--steps", "3")
	if got := decode[summary](t, "trace", "summary", dir); got.Diagnosis.Kind != "compute-bound" {
		t.Errorf("%+v", got)
	}
}

func TestOnlyAPlantedStragglerIsNamed(t *testing.T) {
	job := []string{"combined", "--nproc", "4", "--mps", "--batch", "1024", "--centroids", "1024", "--steps", "7"}
	for _, planted := range [][]int{{}, {2}} {
		if len(planted) > 0 {
			job = append(job, "--straggle", "2:40ms")
		}
		dir, named := traced(t, job...)
		if inTrace := decode[summary](t, "trace", "summary", dir).Stragglers; !slices.Equal(named, planted) || !slices.Equal(inTrace, planted) {
			t.Errorf("planted %v: the run names %v, and its trace %v", planted, named, inTrace)
		}
	}
}

func TestCollectivesAndOverlapVerify(t *testing.T) {
	if result := measure(t, "collectives", "--nproc", "3", "--mps", "--min-bytes", "1k", "--max-bytes", "1m", "--factor", "1024", "--calls", "2"); len(result.Cases) != 20 {
		t.Errorf("%d cases", len(result.Cases))
	}
	c := measure(t, "combined", "--nproc", "2", "--mps", "--overlap", "--batch", "2048", "--centroids", "2048", "--steps", "5").Cases[0]
	t.Logf("%.1f ms a step, %+v, %+v", c.MSPerStep.Median, c.Metrics, c.Efficiency)
	if c.Metrics["overlap-efficiency"].Median <= 0 {
		t.Error("nothing overlapped")
	}
}

func TestPyTorchPlugins(t *testing.T) {
	t.Setenv("PYTHONPATH", kit.Path("plugins/python/src"))
	t.Setenv("GORUN_PLUGIN_PATH", kit.Path("examples/pytorch"))
	for _, interposer := range []string{"none", "optimized"} {
		for _, job := range [][]string{{"torch-balanced", "--centroids", "512"}, {"torch-ddp", "--nproc", "2", "--trace", filepath.Join(t.TempDir(), "trace")}} {
			t.Run(interposer+"/"+job[0], func(t *testing.T) {
				t.Parallel()
				if job = append(job, "--steps", "3", "--interposer", interposer); interposer != "none" {
					job = append(job, "--gpu-memory", "8g")
				}
				result := measure(t, job...)
				c := result.Cases[0]
				if t.Logf("%.1f ms a step, %+v", c.MSPerStep.Median, c.Efficiency); result.Interposer.Loaded != (interposer != "none") {
					t.Errorf("%+v", result.Interposer)
				}
				if c.Trace != "" {
					t.Log(decode[summary](t, "trace", "summary", c.Trace))
				}
			})
		}
	}
}
