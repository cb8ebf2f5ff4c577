//go:build gpu

package gpu

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/tests/kit"
)

const steps = 3

// callsPerStep holds each case's counts at the default size. A balanced step is a copy and, for each of 3 stages,
// 8 launches and 6 more for each of 8192 centroids.
var callsPerStep = map[string]struct{ launches, collectives int64 }{
	"argmin":    {launches: 25},
	"balanced":  {launches: 147481},
	"combined":  {launches: 147487, collectives: 6},
	"allreduce": {collectives: 6},
}

// layout is how a job's ranks share the GPU.
type layout struct {
	ranks int
	mps   bool
}

func TestWorkloads(t *testing.T) {
	for _, job := range []layout{{ranks: 1}, {ranks: 2}, {ranks: 8, mps: true}, {ranks: 8}} {
		for _, interposer := range []string{"none", "hami", "optimized"} {
			for _, workload := range []string{"kernel-storm", "allreduce", "combined"} {
				name := fmt.Sprintf("ranks=%d,mps=%v/%s/%s", job.ranks, job.mps, interposer, workload)
				t.Run(name, func(t *testing.T) { checkWorkload(t, job, interposer, workload) })
			}
		}
	}
}

func checkWorkload(t *testing.T, job layout, interposer, workload string) {
	args := []string{
		workload, "--steps", strconv.Itoa(steps), "--nproc", strconv.Itoa(job.ranks),
		"--interposer", interposer, fmt.Sprint("--mps=", job.mps),
	}
	if interposer != "none" {
		args = append(args, "--gpu-memory", "14g")
	}
	result := measure(t, args...)

	intercepts := result.Interposer.Loaded && *result.Interposer.Intercepts
	if interposer != "none" && !intercepts {
		t.Errorf("interposer %+v", result.Interposer)
	}

	sharesGPU := result.Device.RanksPerGPU > 1
	warnsOfSharing := slices.ContainsFunc(result.Warnings, func(warning string) bool {
		return strings.Contains(warning, "not an interconnect")
	})
	if result.Device.MPS != job.mps || warnsOfSharing != sharesGPU {
		t.Errorf("device %+v, warnings %q", result.Device, result.Warnings)
	}

	if len(result.Cases) == 0 {
		t.Error("no case was run")
	}
	for _, c := range result.Cases {
		checkCase(t, c, job.ranks)
	}
}

func checkCase(t *testing.T, c results.Case, ranks int) {
	t.Helper()

	wantSkipped := c.Name == "allreduce" && ranks == 1
	if isSkipped := c.Skipped != ""; isSkipped != wantSkipped {
		t.Errorf("case %s: skipped is %q", c.Name, c.Skipped)
		return
	}
	if wantSkipped {
		return
	}

	t.Logf("%s: %.2f ms a step", c.Name, c.MSPerStep.Median)
	if len(c.Ranks) != ranks {
		t.Errorf("case %s has %d ranks, want %d", c.Name, len(c.Ranks), ranks)
	}

	want := callsPerStep[c.Name]
	for _, rank := range c.Ranks {
		launches, collectives := rank.Counters["launches"], rank.Counters["collectives"]
		if rank.Steps != steps || launches != steps*want.launches || collectives != steps*want.collectives {
			t.Errorf("case %s, rank %d: %d steps, counters %v", c.Name, rank.Rank, rank.Steps, rank.Counters)
		}
	}
}

func TestGraphAndTelemetry(t *testing.T) {
	c := measure(t, "kernel-storm", "--case", "balanced", "--graph", "--duration", "1500ms").Cases[0]
	t.Logf("as a graph: %.1f ms a step", c.MSPerStep.Median)
	if c.Counters["launches"] != int64(c.Steps) {
		t.Errorf("%d launches in %d steps, want one a step", c.Counters["launches"], c.Steps)
	}

	telemetry := c.Telemetry
	if telemetry == nil {
		t.Fatal("there is no telemetry")
	}
	if telemetry.PCIeRX == nil || telemetry.PCIeTX == nil || telemetry.Throttled == nil {
		t.Errorf("a reading is missing: %+v", telemetry)
	}
	if telemetry.Utilisation.Peak < 50 || telemetry.Memory.Peak < 256<<20 {
		t.Errorf("the GPU looks idle: utilisation %+v, memory %+v", telemetry.Utilisation, telemetry.Memory)
	}
}

func TestUnevenSizesVerify(t *testing.T) {
	measure(t, "combined", "--steps", "3", "--batch=1000", "--centroids=37", "--dim=3")
	measure(t, "combined", "--steps", "3", "--batch=37", "--centroids=1000", "--dim=129")
}

func TestDroppedLaunchFailsTheRun(t *testing.T) {
	expectFailure(t, 1, "wrong answer", "kernel-storm", "--device", "cuda", "--case", "balanced",
		"--centroids", "512", "--batch", "512", "--steps", "3", "--interposer", kit.Saboteur("DROP_EVERY=1001"))
}

func TestCollectivesVerify(t *testing.T) {
	result := measure(t, "collectives", "--nproc", "3", "--mps",
		"--min-bytes", "1k", "--max-bytes", "1m", "--factor", "1024", "--calls", "2")
	if len(result.Cases) != 20 {
		t.Errorf("%d cases, want 20", len(result.Cases))
	}
}

func TestCommunicationOverlapsCompute(t *testing.T) {
	c := measure(t, "combined", "--nproc", "2", "--mps", "--overlap",
		"--batch", "2048", "--centroids", "2048", "--steps", "5").Cases[0]

	t.Logf("%.1f ms a step, %+v, %+v", c.MSPerStep.Median, c.Metrics, c.Efficiency)
	if c.Metrics["overlap-efficiency"].Median <= 0 {
		t.Error("nothing overlapped")
	}
}
