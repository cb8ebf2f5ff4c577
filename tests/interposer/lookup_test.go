package interposer

import (
	"debug/elf"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// [HAMi#1055, HAMi-core#57]
func TestLookupsGiveTheDriversResultStatusAndABI(t *testing.T) {
	t.Parallel()

	want := newJob(t, noLibrary).run("lookups").Stdout
	if !strings.Contains(want, " cuMemAlloc_v2\n") {
		t.Fatalf("the bare driver's lookups found nothing:\n%s", want)
	}
	newJob(t, capped, "CUDA_DEVICE_SM_LIMIT=50").expect(want, "lookups")
}

// [nvshare#11, vcuda-controller#20] Both forms of cuGetProcAddress, and dlsym, lead to the wrappers that are needed.
func TestOnlyWhatALimitNeedsIsWrapped(t *testing.T) {
	t.Parallel()

	const (
		wrapped   = "libgorun-optimized.so libgorun-optimized.so libgorun-optimized.so\n"
		unwrapped = "libcuda.so.1 libcuda.so.1 libcuda.so.1\n"
	)

	allocation := []string{"providers", "cuMemAlloc", "cuMemAlloc_v2"}
	newJob(t, capped).expect(wrapped, allocation...)
	newJob(t, "CUDA_DEVICE_SM_LIMIT=50").expect(unwrapped, allocation...)

	for _, name := range []string{"cuLaunchKernel", "cuLaunchKernelEx", "cuGraphLaunch"} {
		launch := []string{"providers", name, name}
		newJob(t, "CUDA_DEVICE_SM_LIMIT_0=50").expect(wrapped, launch...)
		newJob(t, capped).expect(wrapped, launch...) // any tenant may have to give way
		newJob(t, "CUDA_DEVICE_SM_LIMIT=50", "GPU_CORE_UTILIZATION_POLICY=Disable").expect(unwrapped, launch...)
	}
}

// [HAMi-core#315]
func TestAProcessWithoutCUDASeesNoDifference(t *testing.T) {
	t.Parallel()

	inert := kit.Fixture("inert.so")
	want := newJob(t, "LD_PRELOAD="+inert).run("bystander").Stdout

	job := newJob(t, capped, "LD_PRELOAD="+kit.Optimized()+":"+inert)
	job.expect(want, "bystander")
	if made, err := os.ReadDir(job.dir); err != nil || len(made) > 0 {
		t.Errorf("the library made the files %v (%v)", made, err)
	}
}

// [nvshare#27]
func TestADriverMayCallDlsymInsideInit(t *testing.T) {
	t.Parallel()

	dir := t.TempDir()
	if err := os.Symlink(kit.Fixture("broken_driver.so"), filepath.Join(dir, "libcuda.so.1")); err != nil {
		t.Fatal(err)
	}
	newJob(t, capped, "LD_LIBRARY_PATH="+dir, "BROKEN_DRIVER_ERROR=0").expect("result=0\n", "init")
}

// [HAMi-core#174]
func TestTheLibraryNeedsOnlyAnOrdinaryLibc(t *testing.T) {
	t.Parallel()

	file, err := elf.Open(kit.Optimized())
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()

	libraries, err := file.ImportedLibraries()
	if err != nil || len(libraries) == 0 {
		t.Fatalf("it links %v (%v)", libraries, err)
	}
	for _, name := range libraries {
		if strings.Contains(name, "cuda") || strings.Contains(name, "nvidia") {
			t.Errorf("it links %s", name)
		}
	}

	symbols, err := file.ImportedSymbols()
	if err != nil || len(symbols) == 0 {
		t.Fatalf("it imports %v (%v)", symbols, err)
	}
	for _, symbol := range symbols {
		if !strings.HasPrefix(symbol.Version, "GLIBC_2.") {
			t.Errorf("it imports %s@%s", symbol.Name, symbol.Version)
		}
	}
}
