//go:build gpu

// Package gpu holds the checks that need a real GPU. HAMI_LIB and HAMI_OLD_LIB must name the real HAMi, and python3
// must have PyTorch, NCCL and grpcio.
package gpu

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/tests/kit"
)

// launchesAStep is for the default size: a copy, and for each of 3 stages 8 launches and 6 for each of 8192 centroids.
var launchesAStep = map[string]int64{"argmin": 25, "balanced": 147481, "combined": 147487, "allreduce": 0}

func measure(t *testing.T, args ...string) results.Result {
	t.Helper()
	result, err := kit.Measure(append(args, "--device", "cuda")...)
	if err != nil {
		t.Fatal(err)
	}
	if result.Device.Kind != "cuda" || !result.Verified {
		t.Fatalf("device %+v, verified %v", result.Device, result.Verified)
	}
	return result
}

func TestWorkloads(t *testing.T) {
	for _, job := range []struct {
		ranks int
		mps   bool
	}{{1, false}, {2, false}, {8, true}, {8, false}} {
		for _, interposer := range []string{"none", "hami", "optimized"} {
			for _, workload := range []string{"kernel-storm", "allreduce", "combined"} {
				t.Run(fmt.Sprintf("ranks=%d,mps=%v/%s/%s", job.ranks, job.mps, interposer, workload), func(t *testing.T) {
					args := []string{workload, "--steps", "3", "--nproc", fmt.Sprint(job.ranks), "--interposer", interposer, fmt.Sprint("--mps=", job.mps)}
					if interposer != "none" {
						args = append(args, "--gpu-memory", "14g")
					}
					result := measure(t, args...)
					if i := result.Interposer; interposer != "none" && (!i.Loaded || !*i.Intercepts) {
						t.Errorf("interposer %+v", i)
					}
					warned := slices.ContainsFunc(result.Warnings, func(w string) bool { return strings.Contains(w, "not an interconnect") })
					if result.Device.MPS != job.mps || warned != (result.Device.RanksPerGPU > 1) {
						t.Errorf("device %+v, warnings %q", result.Device, result.Warnings)
					}
					for _, c := range result.Cases {
						checkCase(t, c, job.ranks)
					}
				})
			}
		}
	}
}

func checkCase(t *testing.T, c results.Case, ranks int) {
	t.Helper()
	if skips := c.Name == "allreduce" && ranks == 1; skips || c.Skipped != "" {
		if !skips || c.Skipped == "" {
			t.Errorf("case %s: skipped is %q", c.Name, c.Skipped)
		}
		return
	}
	t.Logf("%s: %.2f ms a step", c.Name, c.MSPerStep.Median)
	collectives := map[string]int64{"allreduce": 6, "combined": 6}[c.Name]
	for _, rank := range c.Ranks {
		if rank.Steps != 3 || rank.Counters["launches"] != 3*launchesAStep[c.Name] || rank.Counters["collectives"] != 3*collectives {
			t.Errorf("case %s, rank %d: %d steps, counters %v", c.Name, rank.Rank, rank.Steps, rank.Counters)
		}
	}
	if len(c.Ranks) != ranks {
		t.Errorf("case %s has %d ranks", c.Name, len(c.Ranks))
	}
}

func TestGraphAndTelemetry(t *testing.T) {
	c := measure(t, "kernel-storm", "--case", "balanced", "--graph", "--duration", "1500ms").Cases[0]
	t.Logf("as a graph: %.1f ms a step", c.MSPerStep.Median)
	if c.Counters["launches"] != int64(c.Steps) {
		t.Errorf("%d launches in %d steps", c.Counters["launches"], c.Steps)
	}
	if m := c.Telemetry; m == nil || m.PCIeRX == nil || m.PCIeTX == nil || m.Throttled == nil || m.Utilisation.Peak < 50 || m.Memory.Peak < 256<<20 {
		t.Errorf("telemetry %+v", m)
	}
}

func TestUnevenSizesVerify(t *testing.T) {
	for _, shape := range [][]string{{"--batch=1000", "--centroids=37", "--dim=3"}, {"--batch=37", "--centroids=1000", "--dim=129"}} {
		measure(t, append([]string{"combined", "--steps", "3"}, shape...)...)
	}
}

func TestDroppedLaunchFailsTheRun(t *testing.T) {
	output := kit.Run(nil, kit.Gorun(), "kernel-storm", "--device", "cuda", "--case", "balanced", "--centroids", "512", "--batch", "512",
		"--steps", "3", "--interposer", kit.Saboteur("DROP_EVERY=1001"))
	if output.Status != 1 || !strings.Contains(output.Stderr, "wrong answer") {
		t.Error(output)
	}
}
