package hardware

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/gorun/gorun/native/cuda"
)

// fakeSysfs writes the files, by their paths, into a new directory.
func fakeSysfs(t *testing.T, files map[string]string) string {
	t.Helper()

	root := t.TempDir()

	for name, content := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}

		if err := os.WriteFile(path, []byte(content+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}

	return root
}

// The devices come in CUDA's order, so CUDA_VISIBLE_DEVICES has been applied already. [pytorch#115305]
func TestRanksAreBoundNearTheirGPUs(t *testing.T) {
	sysfs := fakeSysfs(t, map[string]string{
		"bus/pci/devices/0000:1b:00.0/local_cpulist": "0-3,8",
		"bus/pci/devices/0000:9a:00.0/local_cpulist": "4-7",
	})
	device := &Device{Kind: CUDA, GPUs: []cuda.Device{{PCIBusID: "0000:9A:00.0"}, {PCIBusID: "0000:1B:00.0"}}}
	allowed := []int{2, 3, 4, 5, 6, 7, 8}

	for mode, want := range map[string]string{
		BindNode:      "[[4 5 6 7] [2 3 8] [4 5 6 7]]",
		BindExclusive: "[[4 5] [2 3 8] [6 7]]",
	} {
		got, err := device.NearCPUs(mode, 3, allowed, sysfs)
		if err != nil || fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, %v; want %s", mode, got, err, want)
		}
	}

	if got, err := device.NearCPUs(BindNode, 2, []int{4}, sysfs); err == nil {
		t.Errorf("with no allowed CPU near the second GPU: got %v, want an error", got)
	}
}

// The machine has one socket of two NUMA nodes. The first has cores 0 to 3, in two core complexes,
// and the second cores 4 to 7. Core n has the hardware threads n and n+8.
func TestBindingFollowsCoresCachesAndSockets(t *testing.T) {
	files := map[string]string{"bus/pci/devices/0000:1b:00.0/local_cpulist": "0-3,8-11"}

	var allowed []int

	for cpu := range 16 {
		core := cpu % 8
		first := core / 2 * 2 // of its complex
		dir := cpuDir(cpu)

		files[dir+"/topology/core_siblings_list"] = "0-15"
		files[dir+"/topology/thread_siblings_list"] = fmt.Sprintf("%d,%d", core, core+8)
		files[dir+"/cache/index0/level"] = "1"
		files[dir+"/cache/index0/shared_cpu_list"] = fmt.Sprintf("%d,%d", core, core+8)
		files[dir+"/cache/index1/level"] = "3"
		files[dir+"/cache/index1/shared_cpu_list"] = fmt.Sprintf("%d-%d,%d-%d", first, first+1, first+8, first+9)

		if cpu != 0 {
			allowed = append(allowed, cpu)
		}
	}

	sysfs := fakeSysfs(t, files)
	device := &Device{Kind: CUDA, GPUs: []cuda.Device{{PCIBusID: "0000:1B:00.0"}}}

	tests := []struct {
		mode  string
		ranks int
		want  string
	}{
		{BindSocket, 1, fmt.Sprint([][]int{allowed})},
		{BindExclusive, 3, "[[1 2 9 10] [3 11] [8]]"},
		{BindExclusive, 6, "[[1 9] [2] [10] [3] [11] [8]]"},
		{BindCoreComplex, 3, "[[2 3 10 11] [1 8 9] [2 3 10 11]]"},
	}

	for _, test := range tests {
		got, err := device.NearCPUs(test.mode, test.ranks, allowed, sysfs)
		if err != nil || fmt.Sprint(got) != test.want {
			t.Errorf("%s for %d ranks: got %v, %v; want %s", test.mode, test.ranks, got, err, test.want)
		}
	}

	if got, err := device.NearCPUs(BindExclusive, 8, allowed, sysfs); err == nil {
		t.Errorf("8 ranks on 7 CPUs: got %v, want an error", got)
	}
}

func TestShareCPUs(t *testing.T) {
	for ranks, want := range map[int]string{
		1: "[[2 3 4 8 9]]",
		2: "[[2 3] [4 8]]",
		6: "[[2] [3] [4] [8] [9] [2]]",
	} {
		if got := fmt.Sprint(ShareCPUs([]int{2, 3, 4, 8, 9}, ranks)); got != want {
			t.Errorf("%d ranks: got %s, want %s", ranks, got, want)
		}
	}
}
