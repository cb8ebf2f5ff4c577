//go:build gpu

package gpu

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/tests/kit"
)

const capBytes = 6 << 30

// limited returns the variables of a new job under `optimized`, with a memory cap and a compute limit.
func limited(t *testing.T) []string {
	return append(kit.UnderOptimized(t.TempDir()), "CUDA_DEVICE_MEMORY_LIMIT=6g", "CUDA_DEVICE_SM_LIMIT=50")
}

func TestScenarios(t *testing.T) {
	scenarios := []string{"cached_pool", "virtual_lifetime", "contexts", "unseen", "capture"}
	scenarios = append(scenarios, "copy_forms libgorun-optimized.so")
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

func TestQueuedWorkStopsForAHigherPriority(t *testing.T) {
	for _, scenario := range kit.PreemptionScenarios {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()

			env := append(kit.UnderOptimized(t.TempDir()), "GORUN_GPU_CLOCK_DIR="+t.TempDir())
			if err := kit.Scenario(env, strings.Fields(scenario)...).Err(); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestLookupsGiveTheDriversResultStatusAndABI(t *testing.T) {
	want, got := lookups(t, nil), lookups(t, limited(t))
	if len(got) != len(want) {
		t.Fatalf("%d lookups under the interposer, and %d without it", len(got), len(want))
	}

	for i := range want {
		if got[i] != want[i] {
			t.Fatalf("%q, want %q", got[i], want[i])
		}
	}
}

// lookups returns a line for each symbol that the scenario asks the driver for.
func lookups(t *testing.T, env []string) []string {
	output := kit.Scenario(env, "lookups")
	if output.Status != 0 || output.Stdout == "" {
		t.Fatalf("%+v", output)
	}
	return strings.Split(output.Stdout, "\n")
}

func TestOtherProgramsSeeTheCap(t *testing.T) {
	t.Run("nvidia-smi", checkNvidiaSMI)
	t.Run("JAX", checkJAX)

	for _, flag := range []string{"-cudart=static", "-cudart=shared", "--default-stream=per-thread"} {
		t.Run(flag, func(t *testing.T) { checkRuntimeProgram(t, flag) })
	}
}

func checkNvidiaSMI(t *testing.T) {
	output := kit.Run(limited(t), "nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader")
	if !strings.HasPrefix(output.Stdout, "6144 MiB") {
		t.Errorf("%+v", output)
	}
}

func checkJAX(t *testing.T) {
	t.Parallel()

	output := kit.Run(limited(t), "python3", kit.Path("tests/gpu/testdata/jax_matmul.py"))
	if strings.Contains(output.Stderr, "No module named 'jax'") {
		t.Skip("needs JAX")
	}
	if output.Status != 0 || output.Figures("corner")[0] != 1024 || output.Figures("limit")[0] > capBytes {
		t.Errorf("%+v", output)
	}
}

// checkRuntimeProgram builds a program on the CUDA runtime with one of nvcc's flags, and runs it under the cap.
func checkRuntimeProgram(t *testing.T, flag string) {
	t.Parallel()
	if _, err := exec.LookPath("nvcc"); err != nil {
		t.Skip("needs nvcc")
	}

	program := filepath.Join(t.TempDir(), "runtime")
	if err := kit.Run(nil, "nvcc", flag, "-o", program, kit.Path("tests/gpu/testdata/runtime.cu")).Err(); err != nil {
		t.Fatal(err)
	}

	// Error 2 is cudaErrorMemoryAllocation.
	output := kit.Run(limited(t), program)
	if output.Status != 0 || output.Stdout != "total=6442450944 seven=7 error=2 reset=0\n" {
		t.Errorf("%+v", output)
	}
}
