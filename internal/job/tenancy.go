package job

import (
	"context"
	"errors"
	"slices"

	"github.com/gorun/gorun/internal/exit"
	"github.com/gorun/gorun/internal/hardware"
	"github.com/gorun/gorun/internal/probe"
	"github.com/gorun/gorun/internal/results"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/native/cuda"
)

// OthersOnGPU is the warning for figures taken while [Node.InUse].
const OthersOnGPU = "other processes were on the GPU; their work is in these times"

// InUse reports whether NVML lists a process on a GPU that so many ranks would use. None of ours may be running.
func (n *Node) InUse(device *hardware.Device, ranks int) bool {
	if device.Kind != hardware.CUDA {
		return false
	}
	nvml, err := n.NVML()
	return err == nil && slices.ContainsFunc(device.GPUs[:min(ranks, len(device.GPUs))], func(gpu cuda.Device) bool { return nvml.Processes(gpu.UUID) > 0 })
}

// CheckIdle is for commands that strain a GPU on purpose. It refuses one that is in use or, if forced, warns.
func (n *Node) CheckIdle(device *hardware.Device, ranks int, force bool, warnings *[]string) error {
	if !n.InUse(device, ranks) {
		return nil
	} else if !force {
		return exit.Usagef("other processes are on the GPU, and this would slow them as they would skew it; choose another with CUDA_VISIBLE_DEVICES, or pass --force")
	}
	results.Warn(warnings, OthersOnGPU)
	return nil
}

// ProbeCap tries, in a job of its own, to get more than the spec's memory cap with one kind of allocation.
func (n *Node) ProbeCap(ctx context.Context, spec Spec, device *hardware.Device, kind string) (_ probe.Report, err error) {
	env := baseEnv(spec, device)
	setup, _, err := n.prepareInterposer(ctx, spec, env)
	if err != nil {
		return probe.Report{}, err
	}
	defer func() { err = errors.Join(err, setup.Release(ctx)) }()
	return probe.Ask(ctx, probe.Exceed(kind, spec.Limits.MemoryBytes), launcher.MergeEnv(env, setup.Env), n.Scratch)
}
