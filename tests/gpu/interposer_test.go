//go:build gpu

package gpu

import (
	"encoding/json"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/tests/kit"
)

const capBytes = 6 << 30

func limited(t *testing.T) []string {
	return append(kit.UnderOptimized(t.TempDir()), "CUDA_DEVICE_MEMORY_LIMIT=6g", "CUDA_DEVICE_SM_LIMIT=50")
}

func TestScenarios(t *testing.T) {
	scenarios := []string{"cached_pool", "virtual_lifetime", "contexts", "unseen", "capture"}
	for _, kind := range cuda.MemoryKinds {
		scenarios = append(scenarios, "kind "+kind)
	}
	for _, scenario := range scenarios {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()
			if err := kit.Scenario(limited(t), strings.Fields(scenario)...).Err(); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestLookupsGiveTheDriversResultStatusAndABI(t *testing.T) {
	native, ours := kit.Scenario(nil, "lookups"), kit.Scenario(limited(t), "lookups")
	if native.Status != 0 || ours.Status != 0 {
		t.Fatal(native.Stderr, ours.Stderr)
	}
	got := strings.Split(ours.Stdout, "\n")
	for i, want := range strings.Split(native.Stdout, "\n") {
		if got[i] != want {
			t.Fatalf("%q, want %q", got[i], want)
		}
	}
}

type training struct {
	Losses        []float64
	Total, Used   float64
	DriverFigures []float64 `json:"driver_figures"`
	Refused       bool
}

func TestPyTorchTrainsToTheSameLosses(t *testing.T) {
	for name, allocator := range map[string]string{
		"default": "", "expandable": "expandable_segments:True", "async": "backend:cudaMallocAsync", "graph": "", "compile": "", "ddp": "",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			train := func(flags ...string) (report training) {
				ranks := map[bool]string{true: "2", false: "1"}[name == "ddp"]
				argv := slices.Concat([]string{kit.Gorun(), "--nproc", ranks}, flags, []string{"python3", kit.Path("tests/gpu/testdata/train.py"), name})
				output := kit.Run([]string{"PYTORCH_CUDA_ALLOC_CONF=" + allocator}, argv...)
				if err := json.Unmarshal([]byte(output.Stdout[max(0, strings.Index(output.Stdout, `{"losses`)):]), &report); err != nil || output.Status != 0 {
					t.Fatalf("%v: %+v", err, output)
				}
				return report
			}
			want, got := train(), train("--interposer", "optimized", "--gpu-memory", "6g", "--gpu-compute", "50")
			if !slices.Equal(got.Losses, want.Losses) || got.Losses[len(got.Losses)-1] >= got.Losses[0] || got.Total != capBytes {
				t.Errorf("%+v, want the losses %v", got, want.Losses)
			}
			if name == "ddp" {
				return
			}
			// NVML may not know the process by its own PID, so the nearest figure is taken for its own.
			gap := math.Inf(1)
			for _, figure := range got.DriverFigures {
				gap = min(gap, math.Abs(figure-got.Used))
			}
			if t.Logf("charged %.0f MiB, which is %.0f MiB from the driver's figure", got.Used/(1<<20), gap/(1<<20)); gap > 64<<20 || !got.Refused {
				t.Errorf("%+v", got)
			}
		})
	}
}

func TestOtherProgramsSeeTheCap(t *testing.T) {
	if output := kit.Run(limited(t), "nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader"); !strings.HasPrefix(output.Stdout, "6144 MiB") {
		t.Errorf("nvidia-smi: %+v", output)
	}
	t.Run("JAX", func(t *testing.T) {
		t.Parallel()
		output := kit.Run(limited(t), "python3", kit.Path("tests/gpu/testdata/jax_matmul.py"))
		if strings.Contains(output.Stderr, "No module named 'jax'") {
			t.Skip("needs JAX")
		}
		if output.Status != 0 || output.Figures("corner")[0] != 1024 || output.Figures("limit")[0] > capBytes {
			t.Errorf("%+v", output)
		}
	})
	for _, flags := range []string{"-cudart=static", "-cudart=shared", "--default-stream=per-thread"} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			if _, err := exec.LookPath("nvcc"); err != nil {
				t.Skip("needs nvcc")
			}
			program := filepath.Join(t.TempDir(), "runtime")
			if err := kit.Run(nil, "nvcc", flags, "-o", program, kit.Path("tests/gpu/testdata/runtime.cu")).Err(); err != nil {
				t.Fatal(err)
			}
			if output := kit.Run(limited(t), program); output.Stdout != "total=6442450944 seven=7 error=2 reset=0\n" || output.Status != 0 {
				t.Errorf("%+v", output)
			}
		})
	}
}
