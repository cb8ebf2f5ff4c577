package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/internal/node/probe"
	"github.com/gorun/gorun/internal/version"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/units"
)

// NewProvenance returns the header of an experiment's result that begins now.
func NewProvenance() results.Provenance {
	return results.Provenance{
		Schema:   results.Schema,
		Gorun:    version.String(),
		Started:  time.Now().UTC().Truncate(time.Second),
		Warnings: []string{},
	}
}

// Describe checks that the executable can be measured as requested, and returns the part of its
// result that is known beforehand: the device, the interposer, and the warnings about them.
func (n *Node) Describe(
	ctx context.Context, request Request, device *hardware.Device, executable string,
) (results.Result, error) {
	describedDevice, deviceWarnings := n.describeDevice(request, device)
	check := n.checkInterposerOnce(ctx, request, device, executable)

	header := results.Result{
		Schema:     results.Schema,
		Gorun:      version.String(),
		JobName:    request.JobName,
		WorldSize:  request.worldSize(),
		Device:     describedDevice,
		Interposer: check.interposer,
		// Empty, not nil, so that the JSON has no null.
		Params:   map[string]any{},
		Cases:    []results.Case{},
		Warnings: []string{},
	}
	header.Warnings = append(header.Warnings, deviceWarnings...)
	header.Warnings = append(header.Warnings, check.warnings...)

	return header, cmp.Or(checkMPS(request, device), check.err)
}

// describeDevice returns the device as results show it, and what readers must know about figures from it.
func (n *Node) describeDevice(request Request, device *hardware.Device) (results.Device, []string) {
	described := results.Device{Kind: device.Kind, Name: device.GPUs[0].Name, CPU: hardware.Processor()}
	if device.Kind == hardware.CPU {
		return described, nil
	}

	described.CUDA = device.Version
	described.MPS = request.MPS
	described.Count = min(request.Ranks, len(device.GPUs))
	described.RanksPerGPU = device.RanksPerGPU(request.Ranks)

	var warnings []string

	if nvml, err := n.NVML(); err == nil {
		described.Driver = nvml.DriverVersion()
	} else {
		warnings = append(warnings, "there is no GPU telemetry, because "+err.Error())
	}

	if described.RanksPerGPU > 1 {
		how := "by time slices (try --mps)"
		if request.MPS {
			how = "under MPS"
		}

		warnings = append(warnings, fmt.Sprintf("%d ranks share %s %s: step times include waiting for the GPU, "+
			"and collectives measure sockets and scheduling, not an interconnect",
			request.Ranks, units.Count(described.Count, "GPU"), how))
	}

	return described, warnings
}

// interposerCheck is what a probe process found out about an interposer.
type interposerCheck struct {
	interposer results.Interposer
	warnings   []string
	err        error
}

// checkInterposerOnce checks that the interposer can be preloaded into the executable, and that it
// intercepts CUDA calls. Whether it was loaded is for each run to find.
func (n *Node) checkInterposerOnce(
	ctx context.Context, request Request, device *hardware.Device, executable string,
) interposerCheck {
	key := fmt.Sprintf("%s %v %v %q %s",
		request.Interposer, request.Limits, request.Comparison, executable, driverKey(request.Device, request.Env))

	check, done := n.interposerChecks[key]
	if done {
		return check
	}

	check.err = n.withProbePlan(ctx, request, device, func(plan *launchPlan) error {
		check.describe(request, plan.interposer)

		return check.probe(ctx, plan, device, executable, n.Scratch)
	})
	n.interposerChecks[key] = check

	return check
}

// describe records what the interposer's plugin said, and what the job inherits besides.
func (c *interposerCheck) describe(request Request, setup *interpose.Setup) {
	inherited := interpose.FindInherited(launcher.MergeEnv(os.Environ(), request.Env), interpose.SystemPreload)

	c.interposer = results.Interposer{
		Name:               request.Interposer.Name,
		Label:              request.Interposer.Label,
		Model:              setup.Model,
		MemoryBytes:        request.Limits.MemoryBytes,
		ComputePercent:     request.Limits.ComputePercent,
		Sharing:            request.Limits.Sharing,
		InheritedLibraries: inherited.Libraries,
		InheritedLimits:    inherited.Variables,
	}

	// Inherited limit variables matter only if some library is there to read them.
	hasLibrary := len(inherited.Libraries) > 0 || len(setup.Libraries) > 0
	if hasLibrary && !inherited.IsEmpty() {
		all := slices.Concat(inherited.Libraries, inherited.Variables)
		c.warnings = append(c.warnings, "the job also inherits "+strings.Join(all, ", "))
	}

	c.warnings = append(c.warnings, setup.Warnings...)
}

// probe records the libraries' hashes, and whether they intercept.
func (c *interposerCheck) probe(
	ctx context.Context, plan *launchPlan, device *hardware.Device, executable string, scratch *launcher.Scratch,
) error {
	setup := plan.interposer
	if len(setup.Libraries) == 0 {
		return nil
	}

	for _, path := range setup.Libraries {
		hash, err := interpose.Hash(path)
		if err != nil {
			return err
		}

		c.interposer.Libraries = append(c.interposer.Libraries, results.Library{Path: path, SHA256: hash})
	}

	if err := setup.CheckExecutable(executable); err != nil {
		return err
	}

	intercepts, warnings, err := setup.Probe(ctx, plan.Env, device.GPUs[0].Memory, scratch)
	c.interposer.Intercepts = &intercepts
	c.warnings = append(c.warnings, warnings...)

	return err
}

// ProbeCap has a probe process try to get more than the request's memory cap, with one kind of allocation.
func (n *Node) ProbeCap(
	ctx context.Context, request Request, device *hardware.Device, allocationKind string,
) (report probe.Report, err error) {
	err = n.withProbePlan(ctx, request, device, func(plan *launchPlan) error {
		report, err = probe.Ask(ctx, probe.Exceed(allocationKind, request.Limits.MemoryBytes), plan.Env, n.Scratch)

		return err
	})

	return report, err
}

// withProbePlan calls use with a plan of its own, so that a probe's allocations count against no real job's cap.
func (n *Node) withProbePlan(
	ctx context.Context, request Request, device *hardware.Device, use func(*launchPlan) error,
) error {
	plan, err := newLaunchPlan(ctx, planInput{node: n, request: request, device: device}, probeExtensions)
	if err != nil {
		return err
	}

	err = use(plan)

	return errors.Join(err, plan.close())
}
