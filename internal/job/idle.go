package job

import (
	"cmp"
	"fmt"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
)

// OthersOnGPU is the warning for figures that were taken while [Node.InUse].
const OthersOnGPU = "other processes were on the GPU; their work is in these times"

// InUse reports whether NVML lists a process on a GPU that so many ranks would use. Call it while
// none of gorun's own ranks is running.
func (n *Node) InUse(device *hardware.Device, ranks int) bool {
	inUse, _ := n.findOthers(device, ranks) // CheckIdle reports that NVML cannot tell

	return inUse
}

// findOthers is [Node.InUse]. It fails if it finds no process, but could not look on every GPU.
func (n *Node) findOthers(device *hardware.Device, ranks int) (bool, error) {
	if device.Kind != hardware.CUDA {
		return false, nil
	}

	nvml, err := n.NVML()
	if err != nil {
		return false, err
	}

	var firstErr error

	for _, gpu := range device.GPUs[:min(ranks, len(device.GPUs))] {
		count, err := nvml.Processes(gpu.UUID)
		if count > 0 {
			return true, nil
		}

		firstErr = cmp.Or(firstErr, err)
	}

	return false, firstErr
}

// CheckIdle is for commands that strain a GPU on purpose. It refuses one that is in use or, if forced, warns.
func (n *Node) CheckIdle(device *hardware.Device, ranks int, force bool, warnings *[]string) error {
	inUse, err := n.findOthers(device, ranks)
	if err != nil {
		results.Warn(warnings, fmt.Sprintf("cannot tell whether other processes are on the GPU: %v", err))
	}

	if !inUse {
		return nil
	}

	if !force {
		return failure.Usagef("other processes are on the GPU, and this would slow them as they would skew it; " +
			"choose another with CUDA_VISIBLE_DEVICES, or pass --force")
	}

	results.Warn(warnings, OthersOnGPU)

	return nil
}
