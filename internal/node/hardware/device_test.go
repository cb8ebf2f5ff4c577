package hardware

import (
	"testing"

	"github.com/gorun/gorun/internal/node/probe"
	"github.com/gorun/gorun/native/cuda"
)

func TestTheCPUStandsInOnlyWhereThereIsNoGPUToSee(t *testing.T) {
	const refused = ""

	working := probe.Report{Devices: []cuda.Device{{Name: "NVIDIA H100"}}}
	cpuDriver := probe.Report{Devices: []cuda.Device{{Name: "gorun CPU driver"}}}
	absent := probe.Report{Error: "no driver", NoDevice: true}
	broken := probe.Report{Error: "cuInit: 803"}

	tests := []struct {
		requested     string
		report        probe.Report
		hasDeviceFile bool
		want          string
	}{
		{Auto, working, true, CUDA},
		{Auto, absent, false, CPU},
		{Auto, absent, true, refused},
		{Auto, broken, false, refused},
		{CUDA, absent, false, refused},
		{CUDA, cpuDriver, false, refused},
	}

	for _, test := range tests {
		got, err := decideKind(test.requested, test.report, test.hasDeviceFile)
		if got != test.want || (err != nil) != (test.want == refused) {
			t.Errorf("%+v: got %q, %v", test, got, err)
		}
	}
}

func TestVisibleGPUsStopWhereCUDADoes(t *testing.T) {
	fourGPUs := make([]string, 4)
	counts := map[string]int{"": 0, "0, 3": 2, "GPU-ab,MIG-cd": 2, "0,-1,2": 1, "NoDevFiles": 0}

	for list, want := range counts {
		if got := visibleAmong(fourGPUs, []string{"CUDA_VISIBLE_DEVICES=" + list}); got != want {
			t.Errorf("%q leaves %d of 4 GPUs, want %d", list, got, want)
		}
	}
}

func TestPeaks(t *testing.T) {
	bf16 := map[string]float64{
		"NVIDIA H100 80GB HBM3":            989.5,
		"NVIDIA H200":                      989.5,
		"NVIDIA H100 PCIe":                 756,
		"NVIDIA A100-SXM4-80GB":            312,
		"NVIDIA A10":                       125,
		"NVIDIA A10G":                      0,
		"NVIDIA L40":                       0,
		"Tesla T4":                         0,
		"NVIDIA A100-SXM4-40GB MIG 1g.5gb": 0,
		"NVIDIA A10-4Q":                    0,
	}

	for name, want := range bf16 {
		if got := PeakTFLOPS(name, "bf16"); got != want {
			t.Errorf("%s: %v TFLOP/s, want %v", name, got, want)
		}
	}
}
