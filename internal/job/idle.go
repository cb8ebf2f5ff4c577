package job

import (
	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
)

// OthersOnGPU is the warning for figures that were taken while [Node.InUse].
const OthersOnGPU = "other processes were on the GPU; their work is in these times"

// InUse reports whether NVML lists a process on a GPU that so many ranks would use. Call it while
// none of gorun's own ranks is running.
func (n *Node) InUse(device *hardware.Device, ranks int) bool {
	if device.Kind != hardware.CUDA {
		return false
	}

	nvml, err := n.NVML()
	if err != nil {
		return false
	}

	for _, gpu := range device.GPUs[:min(ranks, len(device.GPUs))] {
		if nvml.Processes(gpu.UUID) > 0 {
			return true
		}
	}

	return false
}

// CheckIdle is for commands that strain a GPU on purpose. It refuses one that is in use or, if forced, warns.
func (n *Node) CheckIdle(device *hardware.Device, ranks int, force bool, warnings *[]string) error {
	if !n.InUse(device, ranks) {
		return nil
	}

	if !force {
		return failure.Usagef("other processes are on the GPU, and this would slow them as they would skew it; " +
			"choose another with CUDA_VISIBLE_DEVICES, or pass --force")
	}

	results.Warn(warnings, OthersOnGPU)

	return nil
}
