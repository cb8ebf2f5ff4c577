//go:build gpu

package gpu

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// traceSummary is the part of `gorun trace summary --json` that the tests read.
type traceSummary struct {
	Diagnosis  struct{ Kind string }
	Stragglers []int
}

// traced runs a workload. It returns the directory of its trace, and the stragglers that the run itself named.
func traced(t *testing.T, args ...string) (dir string, stragglers []int) {
	t.Helper()

	dir = filepath.Join(t.TempDir(), "trace")
	result := measure(t, slices.Concat(args, []string{"--trace", dir})...)
	logOutput(t, "trace", "summary", dir)
	return dir, result.Cases[0].Stragglers
}

func checkDiagnosis(t *testing.T, dir, want string) {
	t.Helper()

	if got := decode[traceSummary](t, "trace", "summary", dir).Diagnosis.Kind; got != want {
		t.Errorf("the diagnosis is %s, want %s", got, want)
	}
}

func TestTraceOfBalancedIsLaunchBoundAndShowsWhereOldHAMisTimeGoes(t *testing.T) {
	balanced := []string{"kernel-storm", "--case", "balanced", "--steps", "3"}
	bare, _ := traced(t, balanced...)
	checkDiagnosis(t, bare, "launch-bound")

	oldLibrary := os.Getenv("HAMI_OLD_LIB")
	if oldLibrary == "" {
		t.Fatal("set HAMI_OLD_LIB to the old HAMi's libvgpu.so")
	}
	underOldHAMi, _ := traced(t, append(balanced, "--interposer", "hami:lib="+oldLibrary)...)
	logOutput(t, "trace", "diff", bare, underOldHAMi)

	diff := decode[struct{ Verdict struct{ Place string } }](t, "trace", "diff", bare, underOldHAMi)
	if diff.Verdict.Place != "launch calls" {
		t.Errorf("the added time is put in %q, want launch calls", diff.Verdict.Place)
	}
}

func TestTraceOfALargeProductIsComputeBound(t *testing.T) {
	dir, _ := traced(t, "stress", "--case", "arithmetic", "--steps", "3")
	checkDiagnosis(t, dir, "compute-bound")
}

func TestOnlyAPlantedStragglerIsNamed(t *testing.T) {
	job := []string{"combined", "--nproc", "4", "--mps", "--batch", "1024", "--centroids", "1024", "--steps", "7"}

	for _, c := range []struct {
		flags []string
		want  []int
	}{
		{flags: nil, want: nil},
		{flags: []string{"--straggle", "2:40ms"}, want: []int{2}},
	} {
		dir, inRun := traced(t, slices.Concat(job, c.flags)...)
		inTrace := decode[traceSummary](t, "trace", "summary", dir).Stragglers

		if !slices.Equal(inRun, c.want) || !slices.Equal(inTrace, c.want) {
			t.Errorf("planted %v: the run names %v, and its trace %v", c.want, inRun, inTrace)
		}
	}
}
