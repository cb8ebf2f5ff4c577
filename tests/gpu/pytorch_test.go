//go:build gpu

package gpu

import (
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

func TestPyTorchPlugins(t *testing.T) {
	t.Setenv("PYTHONPATH", kit.Path("plugins/python/src"))
	t.Setenv("GORUN_PLUGIN_PATH", kit.Path("examples/pytorch"))

	for _, interposer := range []string{"none", "optimized"} {
		t.Run(interposer+"/torch-balanced", func(t *testing.T) {
			t.Parallel()
			checkPyTorchPlugin(t, interposer, "torch-balanced", "--centroids", "512")
		})

		t.Run(interposer+"/torch-ddp", func(t *testing.T) {
			t.Parallel()

			dir := filepath.Join(t.TempDir(), "trace")
			checkPyTorchPlugin(t, interposer, "torch-ddp", "--nproc", "2", "--trace", dir)

			summary := decode[traceSummary](t, "trace", "summary", dir)
			t.Log(summary)
			if summary.Diagnosis.Kind == "" {
				t.Error("its trace has no diagnosis")
			}
		})
	}
}

func checkPyTorchPlugin(t *testing.T, interposer string, job ...string) {
	isInterposed := interposer != "none"

	job = append(job, "--steps", "3", "--interposer", interposer)
	if isInterposed {
		job = append(job, "--gpu-memory", "8g")
	}
	result := measure(t, job...)

	t.Logf("%.1f ms a step, %+v", result.Cases[0].MSPerStep.Median, result.Cases[0].Efficiency)
	if result.Interposer.Loaded != isInterposed {
		t.Errorf("interposer %+v", result.Interposer)
	}
}

// trainingMode is one of the ways in which testdata/train.py can train.
type trainingMode struct {
	name      string
	allocator string // PYTORCH_CUDA_ALLOC_CONF
	ranks     string
}

var trainingModes = []trainingMode{
	{name: "default", ranks: "1"},
	{name: "expandable", ranks: "1", allocator: "expandable_segments:True"},
	{name: "async", ranks: "1", allocator: "backend:cudaMallocAsync"},
	{name: "graph", ranks: "1"},
	{name: "compile", ranks: "1"},
	{name: "ddp", ranks: "2"},
}

// trainingReport is what train.py prints. Sizes are in bytes.
type trainingReport struct {
	Losses      []float64
	Total, Used float64
	// DriverFigures is the memory that NVML says each process on the GPU uses.
	DriverFigures []float64 `json:"driver_figures"`
	// Refused says that an allocation past the cap failed.
	Refused bool
}

func (m trainingMode) train(t *testing.T, flags ...string) trainingReport {
	t.Helper()

	program := []string{"python3", kit.Path("tests/gpu/testdata/train.py"), m.name}
	argv := slices.Concat([]string{kit.Gorun(), "--nproc", m.ranks}, flags, program)
	output := kit.Run([]string{"PYTORCH_CUDA_ALLOC_CONF=" + m.allocator}, argv...)

	start := strings.Index(output.Stdout, `{"losses`) // libraries may print before it
	if output.Status != 0 || start < 0 {
		t.Fatalf("%+v", output)
	}

	var report trainingReport
	if err := json.Unmarshal([]byte(output.Stdout[start:]), &report); err != nil {
		t.Fatalf("%v: %+v", err, output)
	}
	return report
}

func TestPyTorchTrainsToTheSameLosses(t *testing.T) {
	for _, mode := range trainingModes {
		t.Run(mode.name, func(t *testing.T) {
			t.Parallel()

			want := mode.train(t)
			got := mode.train(t, "--interposer", "optimized", "--gpu-memory", "6g", "--gpu-compute", "50")

			learned := got.Losses[len(got.Losses)-1] < got.Losses[0]
			if !learned || !slices.Equal(got.Losses, want.Losses) {
				t.Errorf("the losses are %v, want %v", got.Losses, want.Losses)
			}
			if got.Total != capBytes {
				t.Errorf("PyTorch sees %.0f bytes, want the cap of %d", got.Total, capBytes)
			}
			if mode.name != "ddp" {
				checkMemoryAccounting(t, got)
			}
		})
	}
}

// The neighbour's ceiling makes it pause all the time, so the trainer is stopped and resumed all the time.
func TestPyTorchTrainsToTheSameLossesWhileItIsPreempted(t *testing.T) {
	t.Setenv("GORUN_GPU_CLOCK_DIR", t.TempDir())

	env := append(kit.UnderOptimized(t.TempDir()), "CUDA_TASK_PRIORITY=0", "CUDA_DEVICE_SM_LIMIT=30")
	neighbour, err := kit.StartTenant(env, kit.Fixture("limits"), "tenant")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { neighbour.Kill() })
	if _, err := neighbour.Ask("busy 1"); err != nil {
		t.Fatal(err)
	}

	for _, mode := range trainingModes {
		t.Run(mode.name, func(t *testing.T) {
			t.Parallel()

			want := mode.train(t)
			got := mode.train(t, "--interposer", "optimized", "--gpu-memory", "6g")
			if len(got.Losses) == 0 || !slices.Equal(got.Losses, want.Losses) {
				t.Errorf("the losses are %v, want %v", got.Losses, want.Losses)
			}
		})
	}
}

// checkMemoryAccounting compares the memory counted against the cap with the driver's figure for the process.
func checkMemoryAccounting(t *testing.T, report trainingReport) {
	const mebibyte, tolerance = 1 << 20, 64 << 20

	// NVML may not know the process by its own PID, so the nearest figure is taken for its own.
	gap := math.Inf(1)
	for _, figure := range report.DriverFigures {
		gap = min(gap, math.Abs(figure-report.Used))
	}

	t.Logf("%.0f MiB are counted, which is %.0f MiB from the driver's figure", report.Used/mebibyte, gap/mebibyte)
	if gap > tolerance {
		t.Errorf("the count is far from the driver's: %+v", report)
	}
	if !report.Refused {
		t.Error("an allocation past the cap succeeded")
	}
}
