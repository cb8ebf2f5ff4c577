package trial

import (
	"io"
	"testing"

	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/results"
)

func TestAProgramsResultFollowsWhatItLoaded(t *testing.T) {
	var (
		nothing        = interpose.Evidence{}
		interposerOnly = interpose.Evidence{InterposerLoaded: true}
		gpu            = interpose.Evidence{Driver: "/lib/libcuda.so.1", InterposerLoaded: true}
		gpuBypassed    = interpose.Evidence{Driver: "/lib/libcuda.so.1"}
		cpu            = interpose.Evidence{Driver: "/own/libcuda.so.1", IsCPUDriver: true, InterposerLoaded: true}
	)

	tests := []struct {
		name                   string
		plannedDevice          string
		nodes                  []interpose.Evidence
		wantDriver, wantDevice string
		wantLoaded             bool
	}{
		{"nothing was seen", "cuda", []interpose.Evidence{nothing}, "none", "cuda", false},
		{"no driver was seen", "cuda", []interpose.Evidence{interposerOnly}, "none", "cuda", true},
		{"one node used the GPU", "cuda", []interpose.Evidence{nothing, gpu}, "cuda", "cuda", true},
		{"one node lost the interposer", "cuda", []interpose.Evidence{gpu, gpuBypassed}, "cuda", "cuda", false},
		{"the CPU driver on a GPU node", "cuda", []interpose.Evidence{cpu}, "cpu", "cpu", true},
		{"NVIDIA's driver with no GPU", "none", []interpose.Evidence{gpu}, "none", "none", true},
	}

	for _, test := range tests {
		header := results.Result{Device: results.Device{Kind: test.plannedDevice}}
		trial := New(&Variant{Header: header}, io.Discard)
		trial.recordEvidence(test.nodes)

		if trial.Driver != test.wantDriver || trial.Result.Device.Kind != test.wantDevice {
			t.Errorf("%s: driver %q, device %q", test.name, trial.Driver, trial.Result.Device.Kind)
		}

		if trial.Result.Interposer.Loaded != test.wantLoaded {
			t.Errorf("%s: loaded is %t", test.name, trial.Result.Interposer.Loaded)
		}
	}
}
