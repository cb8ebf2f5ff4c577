package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

// Describe checks that the executable can be measured as the spec asks, and returns the part of its
// result that is known beforehand: the device, the interposer, and the warnings about them.
func (n *Node) Describe(ctx context.Context, spec Request, device *hardware.Device, executable string) (results.Result, error) {
	header := results.Result{Schema: results.Schema, Gorun: version.String(), WorldSize: spec.worldSize(), Params: map[string]any{}, Cases: []results.Case{}}
	described, ofDevice := n.describeDevice(spec, device)
	interposer, ofInterposer, err := n.proveInterposer(ctx, spec, device, executable)
	header.Device, header.Interposer, header.Warnings = described, interposer, append(append([]string{}, ofDevice...), ofInterposer...)
	return header, cmp.Or(checkMPS(spec, device), err)
}

// describeDevice returns the device as results show it, and what readers must know of figures from it.
func (n *Node) describeDevice(spec Request, device *hardware.Device) (results.Device, []string) {
	described := results.Device{Kind: device.Kind, Name: device.GPUs[0].Name, CPU: hardware.Processor()}
	if device.Kind == hardware.CPU {
		return described, nil
	}
	described.CUDA, described.MPS = device.Version, spec.MPS
	described.Count, described.RanksPerGPU = min(spec.Ranks, len(device.GPUs)), device.RanksPerGPU(spec.Ranks)
	var warnings []string
	if nvml, err := n.NVML(); err == nil {
		described.Driver = nvml.DriverVersion()
	} else {
		warnings = append(warnings, "there is no GPU telemetry, because "+err.Error())
	}
	if described.RanksPerGPU > 1 {
		how := "by time slices (try --mps)"
		if spec.MPS {
			how = "under MPS"
		}
		warnings = append(warnings, fmt.Sprintf("%d ranks share %s %s: step times include waiting for the GPU, "+
			"and collectives measure sockets and scheduling, not an interconnect", spec.Ranks, units.Count(described.Count, "GPU"), how))
	}
	return described, warnings
}

// proveInterposer checks, in a job of its own, that the interposer can be put under the executable
// and intercepts. Whether it was loaded is for each run to find.
func (n *Node) proveInterposer(ctx context.Context, spec Request, device *hardware.Device, executable string) (results.Interposer, []string, error) {
	key := fmt.Sprintf("%s %v %v %q %s", spec.Interposer, spec.Limits, spec.Comparison, executable, driverKey(spec.Device, spec.Env))
	if _, done := n.proofs[key]; !done {
		var p proof
		p.interposer, p.warnings, p.err = n.prove(ctx, spec, device, executable)
		n.proofs[key] = p
	}
	return n.proofs[key].interposer, n.proofs[key].warnings, n.proofs[key].err
}

type proof struct {
	interposer results.Interposer
	warnings   []string
	err        error
}

func (n *Node) prove(ctx context.Context, spec Request, device *hardware.Device, executable string) (_ results.Interposer, warnings []string, err error) {
	env := baseEnv(spec, device)
	setup, inherited, err := n.prepareInterposer(ctx, spec, env)
	if err != nil {
		return results.Interposer{}, nil, err
	}
	defer func() { err = errors.Join(err, setup.Release(ctx)) }()
	described := results.Interposer{
		Name: spec.Interposer.Name, Label: spec.Interposer.Label, Model: setup.Model,
		MemoryBytes: spec.Limits.MemoryBytes, ComputePercent: spec.Limits.ComputePercent,
		InheritedLibraries: inherited.Libraries, InheritedLimits: inherited.Variables,
	}
	if len(inherited.Libraries) > 0 || (len(setup.Libraries) > 0 && !inherited.IsEmpty()) {
		warnings = append(warnings, "the job also inherits "+strings.Join(slices.Concat(inherited.Libraries, inherited.Variables), ", "))
	}
	if warnings = append(warnings, setup.Warnings...); len(setup.Libraries) == 0 {
		return described, warnings, nil
	}
	for _, path := range setup.Libraries {
		hash, err := interpose.Hash(path)
		if err != nil {
			return described, nil, err
		}
		described.Libraries = append(described.Libraries, results.Library{Path: path, SHA256: hash})
	}
	if err := setup.CheckExecutable(executable); err != nil {
		return described, nil, err
	}
	intercepts, probed, err := setup.Probe(ctx, env, device.GPUs[0].Memory, n.Scratch)
	described.Intercepts = &intercepts
	return described, append(warnings, probed...), err
}

// NewProvenance begins a result now.
func NewProvenance() results.Provenance {
	return results.Provenance{Schema: results.Schema, Gorun: version.String(), Started: time.Now().UTC().Truncate(time.Second), Warnings: []string{}}
}

// ProbeCap tries, in a job of its own, to get more than the spec's memory cap with one kind of allocation.
func (n *Node) ProbeCap(ctx context.Context, spec Request, device *hardware.Device, kind string) (_ probe.Report, err error) {
	env := baseEnv(spec, device)
	setup, _, err := n.prepareInterposer(ctx, spec, env)
	if err != nil {
		return probe.Report{}, err
	}
	defer func() { err = errors.Join(err, setup.Release(ctx)) }()
	return probe.Ask(ctx, probe.Exceed(kind, spec.Limits.MemoryBytes), launcher.MergeEnv(env, setup.Env), n.Scratch)
}
