package interposer

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMemoryLimitsAreReadAsMeant(t *testing.T) {
	t.Parallel()

	const (
		gib          = 1 << 30
		deviceBytes  = 4 * gib
		contextBytes = 8 << 20
	)
	totals := map[string]int64{
		"1073741824": gib,
		"1048576k":   gib,
		"1024M":      gib,
		"1Gi":        gib,
		"1GB":        gib,
		" 1 GiB\r":   gib,
		"1.5g":       gib * 3 / 2,
		"0":          deviceBytes,
		"":           deviceBytes,
		"1t":         deviceBytes,
	}
	for value, total := range totals {
		job := newJob(t, fmt.Sprint("GORUN_CPU_MEMORY=", deviceBytes), "CUDA_DEVICE_MEMORY_LIMIT="+value)
		job.expect(fmt.Sprintf("total=%d used=%d\n", total, contextBytes), "total")
	}
}

func TestAMalformedVariableFailsCuInitAndIsNamed(t *testing.T) {
	t.Parallel()

	for _, setting := range []string{
		"CUDA_DEVICE_MEMORY_LIMIT=lots",
		"CUDA_DEVICE_MEMORY_LIMIT_3=-1g",
		"CUDA_DEVICE_MEMORY_LIMIT=1,5g",
		"CUDA_DEVICE_MEMORY_LIMIT=0.5",
		"CUDA_DEVICE_MEMORY_LIMIT=4g 2",
		"CUDA_DEVICE_MEMORY_LIMIT=99999999999999999999",
		"CUDA_DEVICE_SM_LIMIT=half",
		"CUDA_DEVICE_SM_LIMIT_0=0.5",
		"GPU_CORE_UTILIZATION_POLICY=off",
	} {
		name, _, _ := strings.Cut(setting, "=")
		output := newJob(t, setting).run("init")
		if output.Stdout != "result=1\n" || !strings.Contains(output.Stderr, name+"=") {
			t.Errorf("%s: %+v", setting, output)
		}
	}
}

const foreignText = "not ours"

// writeForeignFile makes a file that the library must leave as it is, and checks that when the test ends.
func writeForeignFile(t *testing.T, path string) {
	t.Helper()

	if err := os.WriteFile(path, []byte(foreignText), 0o644); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if text, err := os.ReadFile(path); string(text) != foreignText {
			t.Errorf("%s was changed to %q (%v)", path, text, err)
		}
	})
}

func TestHAMisOwnCacheFileIsLeftAlone(t *testing.T) {
	t.Parallel()

	job := newJob(t, capped)
	writeForeignFile(t, filepath.Join(job.dir, "cache"))
	job.run("total")
}

// [HAMi#1090]
func TestARegionThatCannotBeUsedIsAClearError(t *testing.T) {
	t.Parallel()

	occupied := filepath.Join(t.TempDir(), "cache")
	writeForeignFile(t, occupied+".gorun")

	const advice = "set CUDA_DEVICE_MEMORY_SHARED_CACHE to a writable place"
	for _, path := range []string{"/proc/nowhere", occupied} {
		job := newJob(t, capped, "CUDA_DEVICE_MEMORY_SHARED_CACHE="+path)
		for _, scenario := range [][]string{{"total"}, {"view", "0"}} {
			output := job.try(scenario...)
			if output.Status != 1 || !strings.Contains(output.Stderr, advice) {
				t.Errorf("%q with %s: %+v", scenario, path, output)
			}
		}
	}
}
