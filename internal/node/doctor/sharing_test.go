package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/tenants"
	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/tests/kit"
)

func expectProblem(t *testing.T, look func() (string, error), want string) {
	t.Helper()

	if detail, err := look(); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %q and %v, want an error with %q", detail, err, want)
	}
}

func TestFaultsOfAnInstallationAreNamed(t *testing.T) {
	dir := t.TempDir()
	if err := os.Symlink(kit.Fixture("inert.so"), filepath.Join(dir, "libvgpu.so.v2.10.0")); err != nil {
		t.Fatal(err)
	}

	m := Machine{
		HAMiDir:     dir,
		Env:         []string{"CUDA_DEVICE_MEMORY_LIMIT_0=1024m"},
		ReadTenants: func() tenants.Snapshot { return tenants.Snapshot{Warnings: []string{"they take no turns"}} },
	}

	expectProblem(t, m.dropIn, "libvgpu.so.v2.10.0 is not gorun's library")
	expectProblem(t, m.tenants, "they take no turns")
	expectProblem(t, m.podLimits, "loads no interposer")

	m.Env = append(m.Env, "LD_PRELOAD="+kit.Optimized())
	m.Driver.Devices = []cuda.Device{{Memory: 80 << 30}}
	expectProblem(t, m.podLimits, "CUDA reports 80 GiB, above the cap of 1 GiB")

	t.Setenv(tenants.DirVariable, filepath.Join(dir, "missing"))
	expectProblem(t, m.nodeDirectory, "cannot write in "+dir)
}

func TestTheSummaryClaimsOnlyWhatWasFound(t *testing.T) {
	findings := []Finding{{Name: "driver", OK: true}, {Name: "GPUs"}, {Name: "node directory", OK: true}}
	if got := Summarise(findings); got != "Here gorun can launch jobs." {
		t.Errorf("got %q", got)
	}

	findings[1].OK = true
	if got := Summarise(findings); got != "Here gorun can launch jobs, and run workloads on its GPUs." {
		t.Errorf("got %q", got)
	}
}
