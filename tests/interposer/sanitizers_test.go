package interposer

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/native"
	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/tests/kit"
)

func TestUnderSanitizers(t *testing.T) {
	if os.Getenv("GORUN_SANITIZE") == "" {
		t.Skip("`make test-sanitizers` runs this; it needs the compiler's sanitizer libraries")
	}
	scenarios := []string{
		"cached_pool", "virtual_lifetime", "contexts", "churn", "race", "kills 100", "lookups", "total", "capture",
		"share stream 200 0.3", "share graph 200 0.3", "share ptsz 200 0.3", "share throwaway 200 0.3", "collectives 2 1", "self_dependent",
	}
	for _, kind := range cuda.MemoryKinds {
		scenarios = append(scenarios, "kind "+kind)
	}
	for _, sanitizer := range []string{"address,undefined", "thread"} {
		t.Run(strings.ReplaceAll(sanitizer, ",", "+"), func(t *testing.T) {
			t.Parallel()
			dir, flags := t.TempDir(), []string{"-g", "-fsanitize=" + sanitizer, "-fno-sanitize-recover=all"}
			for _, library := range []native.Library{native.CPUDriver, native.Optimized} {
				if err := library.Compile(dir, flags...); err != nil {
					t.Fatal(err)
				}
			}
			compiler, _ := native.Compiler()
			sources, _ := filepath.Glob(kit.Path("tests/fixtures/limits/*.c"))
			program := filepath.Join(dir, "limits")
			if err := kit.Run(nil, slices.Concat(compiler, flags, sources, []string{"-O1", "-D_GNU_SOURCE", "-pthread", "-rdynamic", "-o", program, "-ldl"})...).Err(); err != nil {
				t.Fatal(err)
			}
			for _, scenario := range scenarios {
				// Older sanitizer runtimes do not start under the wide address randomisation of newer kernels.
				argv := slices.Concat([]string{
					"setarch", "-R", "env", "LD_LIBRARY_PATH=" + dir, "LD_PRELOAD=" + filepath.Join(dir, "libgorun-optimized.so"),
					"CUDA_DEVICE_MEMORY_SHARED_CACHE=" + filepath.Join(t.TempDir(), "cache"), capped, "CUDA_DEVICE_SM_LIMIT=60",
					"GORUN_GPU_CLOCK_DIR=" + dir, "GORUN_CPU_DEVICES=2", "ASAN_OPTIONS=verify_asan_link_order=0", "TSAN_OPTIONS=halt_on_error=1", program,
				}, strings.Fields(scenario))
				if output := kit.Run(nil, argv...); output.Status != 0 {
					t.Errorf("%s: exit status %d\n%s", scenario, output.Status, output.Stderr)
				}
			}
		})
	}
}
