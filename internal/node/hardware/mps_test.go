package hardware

import (
	"testing"

	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/native/cuda"
)

func TestMPSClientsKeepTheGPUsThatTheUserChose(t *testing.T) {
	device := &Device{GPUs: []cuda.Device{{UUID: "MIG-ab"}, {UUID: "GPU-cd"}}}

	env := mpsClientEnv(device, []string{"CUDA_VISIBLE_DEVICES=MIG-ab,3"}, "/pipes")
	if got, _ := launcher.LookupEnv(env, "CUDA_VISIBLE_DEVICES"); got != "MIG-ab,GPU-cd" {
		t.Errorf("clients see %q", got)
	}

	env = mpsClientEnv(device, nil, "/pipes")
	if got, isSet := launcher.LookupEnv(env, "CUDA_VISIBLE_DEVICES"); isSet {
		t.Errorf("the user chose no GPUs, but clients see only %q", got)
	}
}
