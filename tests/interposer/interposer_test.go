// Package interposer tests the optimized library alone, as a drop-in over the CPU driver. A name in
// brackets is the report, of HAMi or a peer, whose fault the test shows that we do not have.
package interposer

import (
	"debug/elf"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/tests/kit"
)

const capped = "CUDA_DEVICE_MEMORY_LIMIT=256m"

// job is a fresh set of limits, and the variables to run under them.
type job struct {
	*testing.T
	env []string
}

func newJob(t *testing.T, env ...string) job {
	return job{t, append(append([]string{kit.CPUDriver()}, kit.UnderOptimized(t.TempDir())...), env...)}
}

func (j job) try(args ...string) kit.Output { return kit.Scenario(j.env, args...) }

func (j job) run(args ...string) kit.Output {
	j.Helper()
	output := j.try(args...)
	if err := output.Err(); err != nil {
		j.Fatalf("%q: %v", args, err)
	}
	return output
}

func (j job) expect(want string, args ...string) {
	j.Helper()
	if got := j.run(args...).Stdout; got != want {
		j.Errorf("%q with %q: %q, want %q", args, j.env[3:], got, want)
	}
}

// [HAMi#662, HAMi-core#93, HAMi-core#243] Each refusal is error 2, with NVML's PIDs right, wrong or missing.
func TestEveryKindOfMemoryIsCapped(t *testing.T) {
	t.Parallel()
	for _, pid := range []string{"", "4000000", "0"} {
		for _, kind := range cuda.MemoryKinds {
			t.Run(kind+"/pid="+pid, func(t *testing.T) { newJob(t, capped, "GORUN_CPU_NVML_PID="+pid).run("kind", kind) })
		}
	}
}

func TestMemoryScenarios(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{
		"pools are charged, and unknown frees reach the driver [HAMi-core#93]":                    {"cached_pool"},
		"cuMemCreate needs no context, and host memory is free [HAMi-core#172, HAMi#1853]":        {"virtual_lifetime"},
		"contexts are charged and refunded":                                                       {"contexts"},
		"random use returns to the baseline [HAMi#1181]":                                          {"churn"},
		"racers never exceed the cap [HAMi-core#273]":                                             {"race"},
		"1000 kills leave no hang and no usage [HAMi-core#248, HAMi#2500, HAMi-core#191]":         {"kills", "1000"},
		"a stopped peer blocks nobody [HAMi-core#86]":                                             {"stops"},
		"256 processes join without a context [HAMi#1662]":                                        {"crowd", "256"},
		"a forked child has its own slot, and its exit leaves the parent's alone [HAMi-core#199]": {"fork"},
	} {
		t.Run(name, func(t *testing.T) {
			newJob(t, capped).run(args...)
			if args[0] != "kills" {
				newJob(t, capped, "GORUN_CPU_NVML_PID=0").run(args...)
			}
		})
	}
}

// [HAMi#952]
func TestTheLedgerFollowsTheDriversFigure(t *testing.T) {
	t.Parallel()
	newJob(t, capped).run("unseen")
	newJob(t, capped, "GORUN_CPU_NVML_PID=4000000").run("unseen")
}

func TestLimitsAreReadAsMeant(t *testing.T) {
	t.Parallel()
	for value, total := range map[string]string{
		"1073741824": "1073741824", "1048576k": "1073741824", "1024M": "1073741824", "1Gi": "1073741824", "1GB": "1073741824",
		" 1 GiB\r": "1073741824", "1.5g": "1610612736", "0": "4294967296", "": "4294967296", "1t": "4294967296",
	} {
		newJob(t, "GORUN_CPU_MEMORY=4294967296", "CUDA_DEVICE_MEMORY_LIMIT="+value).expect("total="+total+" used=8388608\n", "total")
	}
	for _, setting := range []string{
		"CUDA_DEVICE_MEMORY_LIMIT=lots", "CUDA_DEVICE_MEMORY_LIMIT_3=-1g", "CUDA_DEVICE_MEMORY_LIMIT=1,5g", "CUDA_DEVICE_MEMORY_LIMIT=0.5",
		"CUDA_DEVICE_MEMORY_LIMIT=4g 2", "CUDA_DEVICE_MEMORY_LIMIT=99999999999999999999", "CUDA_DEVICE_SM_LIMIT=half",
		"CUDA_DEVICE_SM_LIMIT_0=0.5", "GPU_CORE_UTILIZATION_POLICY=off",
	} {
		name, _, _ := strings.Cut(setting, "=")
		if output := newJob(t, setting).run("init"); output.Stdout != "result=1\n" || !strings.Contains(output.Stderr, name+"=") {
			t.Errorf("%s: %+v", setting, output)
		}
	}
}

// [HAMi-core#225]
func TestThePhysicalGPUIsCharged(t *testing.T) {
	t.Parallel()
	for _, visible := range []string{"1", "1,0", "GPU-676f7275-6e2d-6370-752d-646576696301"} {
		newJob(t, "GORUN_CPU_DEVICES=2", "CUDA_VISIBLE_DEVICES="+visible, "CUDA_DEVICE_MEMORY_LIMIT=32m", "CUDA_DEVICE_MEMORY_LIMIT_1=128m").
			expect("total=33554432 used=0\ntotal=134217728 used=75497472\n", "place", "0", "1")
	}
}

// [HAMi#1090]
func TestARegionThatCannotBeUsedIsAClearError(t *testing.T) {
	t.Parallel()
	hamis := filepath.Join(t.TempDir(), "cache")
	for _, name := range []string{hamis, hamis + "2.gorun"} {
		if err := os.WriteFile(name, []byte("not ours"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	newJob(t, capped, "CUDA_DEVICE_MEMORY_SHARED_CACHE="+hamis).run("total")
	for _, path := range []string{"/proc/nowhere", hamis + "2"} {
		j := newJob(t, capped, "CUDA_DEVICE_MEMORY_SHARED_CACHE="+path)
		for _, output := range []kit.Output{j.try("total"), j.try("view", "0")} {
			if output.Status != 1 || !strings.Contains(output.Stderr, "set CUDA_DEVICE_MEMORY_SHARED_CACHE to a writable place") {
				t.Errorf("%+v", output)
			}
		}
	}
	for _, name := range []string{hamis, hamis + "2.gorun"} {
		if text, _ := os.ReadFile(name); string(text) != "not ours" {
			t.Errorf("%s was written to", name)
		}
	}
}

// [HAMi#1055, HAMi-core#57]
func TestLookupsGiveTheDriversResultStatusAndABI(t *testing.T) {
	t.Parallel()
	newJob(t, capped, "CUDA_DEVICE_SM_LIMIT=50").expect(newJob(t, "LD_PRELOAD=").run("lookups").Stdout, "lookups")
}

// [nvshare#11, vcuda-controller#20] Both lookups, found through each other, lead to the wrappers that are needed.
func TestOnlyWhatALimitNeedsIsWrapped(t *testing.T) {
	t.Parallel()
	const ours, drivers = "libgorun-optimized.so libgorun-optimized.so libgorun-optimized.so\n", "libcuda.so.1 libcuda.so.1 libcuda.so.1\n"
	newJob(t, capped).expect(ours, "providers", "cuMemAlloc", "cuMemAlloc_v2")
	newJob(t, "CUDA_DEVICE_SM_LIMIT=50").expect(drivers, "providers", "cuMemAlloc", "cuMemAlloc_v2")
	for _, launch := range []string{"cuLaunchKernel", "cuLaunchKernelEx", "cuGraphLaunch"} {
		newJob(t, "CUDA_DEVICE_SM_LIMIT_0=50").expect(ours, "providers", launch, launch)
		newJob(t, capped).expect(drivers, "providers", launch, launch)
		newJob(t, "CUDA_DEVICE_SM_LIMIT=100").expect(drivers, "providers", launch, launch)
		newJob(t, "CUDA_DEVICE_SM_LIMIT=50", "GPU_CORE_UTILIZATION_POLICY=Disable").expect(drivers, "providers", launch, launch)
	}
}

// [HAMi-core#315]
func TestAProcessWithoutCUDASeesNoDifference(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	newJob(t, capped, "CUDA_DEVICE_MEMORY_SHARED_CACHE="+dir+"/cache", "LD_PRELOAD="+kit.Optimized()+":"+kit.Fixture("inert.so")).
		expect(newJob(t, "LD_PRELOAD="+kit.Fixture("inert.so")).run("bystander").Stdout, "bystander")
	if made, _ := os.ReadDir(dir); len(made) > 0 {
		t.Errorf("it made %v", made)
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
	needed, _ := file.ImportedLibraries()
	symbols, _ := file.ImportedSymbols()
	for _, name := range needed {
		if strings.Contains(name, "cuda") || strings.Contains(name, "nvidia") {
			t.Errorf("it links %s", name)
		}
	}
	for _, symbol := range symbols {
		if !strings.HasPrefix(symbol.Version, "GLIBC_2.") {
			t.Errorf("it imports %s@%s", symbol.Name, symbol.Version)
		}
	}
	if len(symbols) == 0 {
		t.Error("it imports nothing")
	}
}
