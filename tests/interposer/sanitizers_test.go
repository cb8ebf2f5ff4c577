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

func sanitizedScenarios(sanitizer string) []string {
	scenarios := []string{
		"cached_pool", "virtual_lifetime", "contexts", "churn", "race", "kills 100", "lookups", "total", "capture",
		"share stream 200 0.3", "share graph 200 0.3", "share ptsz 200 0.3", "share throwaway 200 0.3",
		"collectives two-gpus 1", "self_dependent", "neighbours_die 50", "table_is_spoiled 200",
		"copy_forms", "pointer_attributes", "mapping_rules", "exported_memory",
	}
	for _, kind := range cuda.MemoryKinds {
		scenarios = append(scenarios, "kind "+kind)
	}
	for _, accident := range accidents {
		// Closing other threads' descriptors is itself a race, which the thread sanitizer rightly reports.
		if accident == "close_all" && sanitizer == "thread" {
			continue
		}
		scenarios = append(scenarios, "accident "+accident)
	}
	return scenarios
}

// These are short, since a sanitizer makes copying slow.
var sanitizedSwapScenarios = []string{
	"swap_kind async", "swap_virtual", "swap_pool", "swap_graph", "swap_queries", "swap_ipc", "swap_fork",
	"swap_context", "swap_exported_handle", "swap_threads 2", "swap_chaos kill 4", "swap_collectives one-gpu 2",
	"swap_late_ranks 8 6 8",
}

// buildSanitized compiles the CPU driver, the library and the scenarios into a new directory, which it returns.
func buildSanitized(t *testing.T, sanitizer string) string {
	dir := t.TempDir()
	flags := []string{"-g", "-fsanitize=" + sanitizer, "-fno-sanitize-recover=all", "-DGORUN_CHECK_LOCK_ORDER"}

	for _, library := range []native.Library{native.CPUDriver, native.Optimized} {
		if err := library.Compile(dir, flags...); err != nil {
			t.Fatal(err)
		}
	}

	output := []string{"-O1", "-pthread", "-rdynamic", "-o", filepath.Join(dir, "limits"), "-ldl"}
	compile(t, slices.Concat(flags, filesMatching(t, "tests/fixtures/limits/*.c"), output)...)
	return dir
}

func limitedEnv(t *testing.T) []string {
	return []string{capped, twoDevices, "CUDA_DEVICE_SM_LIMIT=60", "GORUN_GPU_CLOCK_DIR=" + t.TempDir()}
}

func preemptionEnv(t *testing.T, scenario string) []string {
	env := []string{"GORUN_GPU_CLOCK_DIR=" + t.TempDir()}

	// A GPU's driver frees a context's events with it, and the CPU driver does not.
	if scenario == "preemption reset" {
		env = append(env, "LSAN_OPTIONS=detect_leaks=0")
	}
	return env
}

// runSanitized runs a scenario as a parallel subtest.
func runSanitized(t *testing.T, dir, scenario string, settings []string) {
	suppressions := kit.Path("tests/interposer/testdata/tsan_suppressions.txt")
	env := slices.Concat(kit.UnderLibrary(filepath.Join(dir, "libgorun-optimized.so"), t.TempDir()), settings, []string{
		"LD_LIBRARY_PATH=" + dir,
		"ASAN_OPTIONS=verify_asan_link_order=0",
		"TSAN_OPTIONS=halt_on_error=1 suppressions='" + suppressions + "'",
	})

	// Older sanitizer runtimes do not start under the wide address randomisation of newer kernels.
	withoutASLR := []string{"setarch", "-R", "env"}
	argv := slices.Concat(withoutASLR, env, []string{filepath.Join(dir, "limits")}, strings.Fields(scenario))

	t.Run(scenario, func(t *testing.T) {
		t.Parallel()

		if output := kit.Run(nil, argv...); output.Status != 0 {
			t.Errorf("exit status %d\n%s", output.Status, output.Stderr)
		}
	})
}

// These builds also check the lock order of native/interposer/core/lock.h.
func TestUnderSanitizers(t *testing.T) {
	if os.Getenv("GORUN_SANITIZE") == "" {
		t.Skip("`make test-sanitizers` runs this; it needs the compiler's sanitizer libraries")
	}

	for _, sanitizer := range []string{"address,undefined", "thread"} {
		t.Run(strings.ReplaceAll(sanitizer, ",", "+"), func(t *testing.T) {
			t.Parallel()

			dir := buildSanitized(t, sanitizer)
			for _, scenario := range sanitizedScenarios(sanitizer) {
				runSanitized(t, dir, scenario, limitedEnv(t))
			}
			for _, scenario := range kit.PreemptionScenarios {
				runSanitized(t, dir, scenario, preemptionEnv(t, scenario))
			}
			for _, scenario := range sanitizedSwapScenarios {
				runSanitized(t, dir, scenario, swapEnv(t.TempDir()))
			}
			for _, scenario := range []string{"copy_forms", "shared_time graph", "shared_meeting"} {
				runSanitized(t, dir, scenario, append(limitedEnv(t), "GORUN_CPU_DEVICE_DIR="+t.TempDir()))
			}
		})
	}
}

func TestUnitTestsUnderSanitizers(t *testing.T) {
	if os.Getenv("GORUN_SANITIZE") == "" {
		t.Skip("`make test-sanitizers` runs this; it needs the compiler's sanitizer libraries")
	}

	runUnitTests(t, "-g", "-fsanitize=undefined", "-fno-sanitize-recover=all")
}
