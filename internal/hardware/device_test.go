package hardware

import (
	"testing"

	"github.com/gorun/gorun/internal/probe"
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
