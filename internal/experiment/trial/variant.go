package trial

import (
	"context"
	"path/filepath"

	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
)

// contextBytes is a generous estimate of the device memory that a CUDA context and NCCL take in each rank.
const contextBytes = 1 << 30

const noDriverForProgram = "there is no GPU, so the program is given no CUDA driver; pass --device cpu to emulate one"

// Variant is one way to run a job. It has been checked, and can be run any number of times.
type Variant struct {
	Request job.Request
	Device  *hardware.Device
	// Header is the part of each result that is known beforehand: the device, the interposer,
	// the parameters, and the warnings about them.
	Header results.Result

	// Exactly one of Workload and Program is set.
	Workload *job.Workload
	Program  *Program

	// Goal says how long a round measures each of a workload's cases. The experiment sets it.
	Goal harness.Goal

	// broken is why the interposer cannot be used. Every trial of the variant fails with it.
	broken error
}

// Under returns the request for one side of a comparison: the job under an interposer, with limits.
// The interposer "none" is the unlimited baseline, so it gets no limits.
func Under(request job.Request, interposer interpose.Request, limits interpose.Limits) job.Request {
	request.Comparison = true
	request.Grace = job.TrialGrace
	request.Interposer = interposer
	request.Limits = limits

	if interposer.Name == interpose.None {
		request.Limits = interpose.Limits{}
	}

	return request
}

// PlanWorkload checks that a workload accepts the request and fits in memory, and probes its interposer.
//
// If only the interposer is at fault, it returns the variant as well as the error. An experiment
// may go on with that variant, whose trials then fail.
func PlanWorkload(ctx context.Context, node *job.Node, request job.WorkloadRequest) (*Variant, error) {
	workload, err := node.PlanWorkload(ctx, request)
	if workload == nil {
		return nil, err
	}

	variant := &Variant{
		Request:  workload.Request.Request,
		Device:   workload.Device,
		Header:   workload.Header(),
		Workload: workload,
		broken:   err,
	}

	return variant, err
}

// PlanProgram is [PlanWorkload] for a program.
func PlanProgram(ctx context.Context, node *job.Node, request job.Request, program *Program) (*Variant, error) {
	device, err := node.Device(ctx, request.Device, request.Env)
	if err != nil {
		return nil, err
	}

	if err := node.ResolveLimits(ctx, &request); err != nil {
		return nil, err
	}

	header, err := node.Describe(ctx, request, device, program.Path)
	header.Workload = filepath.Base(program.Path)

	// A workload falls back to the CPU driver, but a program gets it only if the user asks: NVIDIA's
	// runtime does not run on it. The interposer was still probed on it.
	if request.Device == hardware.Auto && device.Kind == hardware.CPU {
		header.Device = results.Device{Kind: results.NoDevice, Name: "no GPU", CPU: header.Device.CPU}
		results.Warn(&header.Warnings, noDriverForProgram)
	}

	variant := &Variant{
		Request: request,
		Device:  device,
		Header:  header,
		Program: program,
		broken:  err,
	}

	return variant, err
}

// deviceBytes estimates the memory that the variant takes on its busiest device. What a program
// allocates is not known, so only its contexts count.
func (v *Variant) deviceBytes() int64 {
	var needed int64
	if v.Workload != nil {
		needed = v.Workload.DeviceBytes
	}

	if v.Device.Kind == hardware.CUDA {
		needed += int64(v.Device.RanksPerGPU(v.Request.Ranks)) * contextBytes
	}

	return needed
}

// fitTogether reports whether the device has enough memory for all of the trials at once.
func fitTogether(trials []*Trial) bool {
	if len(trials) < 2 {
		return true // a single job was checked when it was planned
	}

	free := trials[0].Device.GPUs[0].Memory
	for _, t := range trials {
		free -= t.deviceBytes()
		if free < 0 {
			return false
		}
	}

	return true
}
