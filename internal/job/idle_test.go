package job

import (
	"errors"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/internal/node/telemetry"
	"github.com/gorun/gorun/native/cuda"
)

func TestAGPUThatCannotBeCheckedIsNotTakenForIdleInSilence(t *testing.T) {
	node := newTestNode(t)
	node.nvml = func() (*telemetry.NVML, error) { return nil, errors.New("no library") }
	device := &hardware.Device{Kind: hardware.CUDA, GPUs: make([]cuda.Device, 1)}

	var warnings []string
	if err := node.CheckIdle(device, 1, false, &warnings); err != nil {
		t.Fatal(err)
	}

	if len(warnings) != 1 || !strings.Contains(warnings[0], "cannot tell whether other processes are on the GPU") {
		t.Errorf("warnings %q", warnings)
	}
}
