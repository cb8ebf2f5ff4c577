//go:build gpu

package gpu

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorun/gorun/internal/tenants"
	"github.com/gorun/gorun/tests/kit"
)

// steadyTenants are PyTorch programs, by name, on one GPU.
type steadyTenants map[string]*kit.Tenant

// startSteadyTenants starts testdata/steady.py as a, b and c, which hold 4, 8 and 12 GiB.
func startSteadyTenants(t *testing.T, shares map[string]int) steadyTenants {
	var (
		started  = steadyTenants{}
		mutex    sync.Mutex
		starting sync.WaitGroup
	)

	script := kit.Path("tests/gpu/testdata/steady.py")
	for i, name := range []string{"a", "b", "c"} {
		env := append(kit.UnderOptimized(t.TempDir()), "GORUN_JOB_NAME="+name, "CUDA_DEVICE_MEMORY_LIMIT=16g",
			fmt.Sprint("CUDA_DEVICE_SM_LIMIT=", shares[name]))

		starting.Go(func() {
			tenant, err := kit.StartTenant(env, "python3", script, fmt.Sprint(4*(i+1)))
			if err != nil {
				t.Error(err)
				return
			}
			t.Cleanup(func() { t.Logf("%s printed %q", name, tenant.Kill()) })

			mutex.Lock()
			defer mutex.Unlock()
			started[name] = tenant
		})
	}

	starting.Wait()
	if t.Failed() {
		t.FailNow()
	}
	return started
}

func ask(t *testing.T, tenant *kit.Tenant, command string) float64 {
	t.Helper()

	answer, err := tenant.Ask(command)
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

// rates lets the tenants settle, and returns the steps a second of each, and the snapshot at the end.
func (s steadyTenants) rates(t *testing.T) (map[string]float64, tenants.Snapshot) {
	time.Sleep(500 * time.Millisecond)

	rates := map[string]float64{}
	began := time.Now()
	for name, tenant := range s {
		rates[name] = -ask(t, tenant, "steps")
	}

	time.Sleep(2 * time.Second)
	for name, tenant := range s {
		rates[name] = (rates[name] + ask(t, tenant, "steps")) / time.Since(began).Seconds()
	}
	return rates, decode[tenants.Snapshot](t, "gpu", "top")
}

// checkShares compares `top` with each tenant's throughput, as a part of its throughput alone.
func (s steadyTenants) checkShares(t *testing.T, aloneRate float64, limits map[string]int) {
	rates, snapshot := s.rates(t)
	if len(snapshot.Tenants) != len(s) {
		t.Errorf("top has %d rows: %+v", len(snapshot.Tenants), snapshot.Tenants)
	}

	for _, row := range snapshot.Tenants {
		if row.Outside || row.ComputeUsedPercent == nil {
			continue
		}

		measured := 100 * rates[row.Name] / aloneRate
		t.Logf("%s: limit %d%%, measured %.1f%%, top %.1f%%",
			row.Name, limits[row.Name], measured, *row.ComputeUsedPercent)

		if math.Abs(*row.ComputeUsedPercent-measured) > 3 || math.Abs(measured-float64(limits[row.Name])) > 5 {
			t.Errorf("%s: top is over 3 points from its throughput, or that is over 5 from its limit", row.Name)
		}
	}
}

// checkMemory matches tenants with nvidia-smi's processes by size, since in a container PIDs may not match.
func checkMemory(t *testing.T) {
	listed := kit.Run(nil, "nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits")
	t.Logf("nvidia-smi lists %q", listed.Stdout)

	var sizes []float64
	for line := range strings.Lines(listed.Stdout) {
		_, text, _ := strings.Cut(line, ",")
		if mebibytes, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil {
			sizes = append(sizes, mebibytes)
		}
	}
	slices.Sort(sizes)

	snapshot := decode[tenants.Snapshot](t, "gpu", "top")
	sum := 0.0

	for i, row := range snapshot.Tenants {
		if row.Outside || i >= len(sizes) {
			t.Errorf("NVML has no process for %+v", row)
			continue
		}

		shown := float64(*row.MemoryUsedBytes) / (1 << 20)
		sum += shown
		t.Logf("%s: top %.0f MiB, NVML %.0f MiB (%+.2f%%)", row.Name, shown, sizes[i], 100*(shown/sizes[i]-1))

		if math.Abs(shown/sizes[i]-1) > 0.01 {
			t.Errorf("%s: top is over 1%% from NVML", row.Name)
		}
	}

	if used := snapshot.GPUs[0].MemoryUsedBytes; used != nil {
		t.Logf("in all: top %.0f MiB, NVML's whole GPU %d MiB", sum, *used>>20)
	}
}

func TestAnOperatorSeesAndChangesThreePyTorchTenants(t *testing.T) {
	t.Setenv(tenants.DirVariable, t.TempDir())

	limits := map[string]int{"a": 10, "b": 25, "c": 40}
	running := startSteadyTenants(t, limits)

	change := func(name string, percent int) {
		changed := decode[tenants.Changed](t, "gpu", "limit", name, "--gpu-compute", fmt.Sprint(percent))
		t.Logf("%s took a share of %d%% in %.0f ms %q", name, percent, changed.AppliedMS, changed.Warnings)
		limits[name] = percent
	}

	ask(t, running["a"], "busy 1")
	change("a", 100)
	alone, _ := running.rates(t)
	change("a", 10)

	ask(t, running["b"], "busy 1")
	ask(t, running["c"], "busy 1")
	running.checkShares(t, alone["a"], limits)
	logOutput(t, "gpu", "top")
	checkMemory(t)

	change("c", 15)
	change("a", 45)
	running.checkShares(t, alone["a"], limits)

	began := time.Now()
	_ = running["b"].Process.Kill()

	isB := func(row tenants.Tenant) bool { return row.Name == "b" }
	for slices.ContainsFunc(decode[tenants.Snapshot](t, "gpu", "top").Tenants, isB) {
		if time.Since(began) > 5*time.Second {
			t.Fatal("a killed tenant is still shown")
		}
	}
	t.Logf("a killed tenant was gone after %.2f s, with the time that top takes", time.Since(began).Seconds())
}

func TestTwoPodsShareTheGPU(t *testing.T) {
	root := t.TempDir()
	pods := []kit.Pod{
		{Name: "small", NodeRoot: root, MemoryMiB: 2048, Cores: 20},
		{Name: "large", NodeRoot: root, MemoryMiB: 8192, Cores: 60},
	}
	t.Setenv(tenants.DirVariable, pods[0].NodeDir())

	probe, err := pods[0].Command("true")
	if err != nil {
		t.Fatal(err)
	}
	if err := kit.Run(nil, probe...).Err(); err != nil {
		t.Skip("this machine cannot run bubblewrap: ", err)
	}

	var running []*kit.Tenant
	for _, pod := range pods {
		command, err := pod.Command(kit.Fixture("limits"), "tenant")
		if err != nil {
			t.Fatal(err)
		}

		tenant, err := kit.StartTenant(nil, command...)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { tenant.Kill() })

		ask(t, tenant, "busy 1")
		running = append(running, tenant)
	}

	if ask(t, running[0], "allocate 4096") == 0 || ask(t, running[1], "allocate 4096") != 0 {
		t.Error("4 GiB must be refused in the small pod alone")
	}

	time.Sleep(1500 * time.Millisecond)
	logOutput(t, "gpu", "top")
	logOutput(t, "gpu", "limit", "small", "--gpu-memory", "6g")

	if ask(t, running[0], "allocate 4096") != 0 {
		t.Error("the small pod's cap was not raised")
	}
}
