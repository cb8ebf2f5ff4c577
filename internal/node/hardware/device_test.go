package hardware

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/gorun/gorun/internal/node/probe"
	"github.com/gorun/gorun/native/cuda"
)

func TestTheCPUStandsInOnlyWhereThereIsNoGPUToSee(t *testing.T) {
	working := probe.Report{Devices: []cuda.Device{{Name: "NVIDIA H100"}}}
	absent, broken := probe.Report{Error: "no driver", NoDevice: true}, probe.Report{Error: "cuInit: 803"}
	for _, c := range []struct {
		request    string
		report     probe.Report
		deviceFile bool
		want       string
	}{
		{Auto, working, true, CUDA},
		{Auto, absent, false, CPU},
		{Auto, absent, true, "error"},
		{Auto, broken, false, "error"},
		{CUDA, absent, false, "error"},
		{CUDA, probe.Report{Devices: []cuda.Device{{Name: "gorun CPU driver"}}}, false, "error"},
	} {
		got := CPU
		if device, err := judge(c.request, c.report, c.deviceFile); err != nil {
			got = "error"
		} else if device != nil {
			got = device.Kind
		}
		if got != c.want {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

// [pytorch#115305] The devices come in CUDA's order, so CUDA_VISIBLE_DEVICES has been applied already.
func TestRanksAreBoundNearTheirGPUs(t *testing.T) {
	sysfs := t.TempDir()
	for id, cpus := range map[string]string{"0000:1b:00.0": "0-3,8\n", "0000:9a:00.0": "4-7\n"} {
		dir := filepath.Join(sysfs, "bus/pci/devices", id)
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(dir+"/local_cpulist", []byte(cpus), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	device := &Device{Kind: CUDA, GPUs: []cuda.Device{{PCIBusID: "0000:9A:00.0"}, {PCIBusID: "0000:1B:00.0"}}}
	for mode, want := range map[string]string{BindNode: "[[4 5 6 7] [2 3 8] [4 5 6 7]]", BindExclusive: "[[4 5] [2 3 8] [6 7]]"} {
		if got, err := device.NearCPUs(mode, 3, []int{2, 3, 4, 5, 6, 7, 8}, sysfs); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%s: %v, %v", mode, got, err)
		}
	}
	if got, err := device.NearCPUs(BindNode, 2, []int{4}, sysfs); err == nil {
		t.Errorf("with no allowed CPU near the second GPU: %v", got)
	}
}

func TestShareCPUs(t *testing.T) {
	for ranks, want := range map[int]string{1: "[[2 3 4 8 9]]", 2: "[[2 3] [4 8]]", 6: "[[2] [3] [4] [8] [9] [2]]"} {
		if got := fmt.Sprint(ShareCPUs([]int{2, 3, 4, 8, 9}, ranks)); got != want {
			t.Errorf("%d ranks: %s", ranks, got)
		}
	}
}

func TestPeaks(t *testing.T) {
	for name, want := range map[string]float64{
		"NVIDIA H100 80GB HBM3": 989.5, "NVIDIA H200": 989.5, "NVIDIA H100 PCIe": 756, "NVIDIA A100-SXM4-80GB": 312, "NVIDIA A10": 125,
		"NVIDIA A10G": 0, "NVIDIA L40": 0, "Tesla T4": 0, "NVIDIA A100-SXM4-40GB MIG 1g.5gb": 0, "NVIDIA A10-4Q": 0,
	} {
		if got := PeakTFLOPS(name, "bf16"); got != want {
			t.Errorf("%s: %v", name, got)
		}
	}
}
