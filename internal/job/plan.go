package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/exit"
	"github.com/gorun/gorun/internal/hardware"
	"github.com/gorun/gorun/internal/interpose"
	"github.com/gorun/gorun/internal/results"
	"github.com/gorun/gorun/internal/units"
	"github.com/gorun/gorun/internal/version"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
)

// WorkloadSpec is a job that the harness measures.
type WorkloadSpec struct {
	Spec
	Workload string
	Params   map[string]string
	Cases    []string // empty for all
}

// Workload is a spec that has been checked and completed. It can be started any number of times.
type Workload struct {
	Spec   WorkloadSpec
	Device *hardware.Device
	// Cases lists those asked for, in order; Skipped gives the reason for each that will not run.
	Cases   []string
	Skipped map[string]string

	node   *Node
	plugin host.Plugin
	job    *pluginpb.Job
	header results.Result
}

// PlanWorkload finds every mistake that can be found before a rank starts.
func (n *Node) PlanWorkload(ctx context.Context, spec WorkloadSpec) (*Workload, error) {
	plugin, err := n.Plugin(ctx, host.Workload, spec.Workload)
	if err != nil {
		return nil, err
	}
	w := &Workload{Spec: spec, node: n, plugin: plugin.Plugin}
	if w.Cases, err = chooseCases(plugin, spec.Cases); err != nil {
		return nil, err
	}
	if _, err := plugin.Resolve(spec.Params, false); err != nil { // before the slower search for a GPU
		return nil, err
	}
	if w.Device, err = n.Device(ctx, spec.Device, spec.Env); err != nil {
		return nil, err
	}
	if err := checkMPS(spec.Spec, w.Device); err != nil {
		return nil, err
	}
	params, err := w.plan(ctx, plugin)
	if err != nil {
		return nil, err
	}
	w.header = results.Result{Schema: results.Schema, Gorun: version.String(), Workload: spec.Workload, Params: params, WorldSize: spec.Ranks}
	w.header.Device, w.header.Warnings = n.DescribeDevice(spec.Spec, w.Device)
	interposer, warnings, err := n.ProveInterposer(ctx, spec.Spec, w.Device, w.plugin.Path)
	w.header.Interposer, w.header.Warnings = interposer, append(w.header.Warnings, warnings...)
	return w, err
}

// Header returns what every result of the workload will say, apart from its cases.
func (w *Workload) Header() results.Result {
	header := w.header
	header.Cases, header.Warnings = []results.Case{}, append([]string{}, header.Warnings...)
	return header
}

func chooseCases(plugin *host.Client, asked []string) ([]string, error) {
	known := plugin.Description.GetCases()
	for _, name := range asked {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s: %w", plugin.Plugin, exit.Unknown("case", name, known))
		}
	}
	return slices.DeleteFunc(slices.Clone(known), func(name string) bool { return len(asked) > 0 && !slices.Contains(asked, name) }), nil
}

func (w *Workload) plan(ctx context.Context, plugin *host.Client) (host.Values, error) {
	onCPU := w.Device.Kind == hardware.CPU
	params, err := plugin.Resolve(w.Spec.Params, onCPU)
	if err != nil {
		return nil, err
	}
	w.job = &pluginpb.Job{Params: params.Text(), Device: w.Device.Kind, WorldSize: int32(w.Spec.Ranks), Nodes: 1, Cases: w.Cases}
	plan, err := plugin.Plan(ctx, w.job)
	if err != nil {
		return nil, err
	}
	maps.Copy(w.job.Params, plan.GetParams())
	if params, err = plugin.Resolve(w.job.Params, onCPU); err != nil {
		return nil, exit.Errorf(exit.Failed, "a plan that contradicts its description: %w", err)
	}
	w.Skipped = plan.GetSkipped()
	w.job.Cases = slices.DeleteFunc(slices.Clone(w.Cases), func(name string) bool { return w.Skipped[name] != "" })
	return params, w.checkFit(plan.GetDeviceBytes())
}

func (w *Workload) checkFit(bytesPerRank int64) error {
	sharing, gpu := int64(w.Device.RanksPerGPU(w.Spec.Ranks)), w.Device.GPUs[0]
	room, what, remedy := gpu.Memory, gpu.Name+" has", "lower the sizes or --nproc"
	if limit := w.Spec.Limits.MemoryBytes; limit != 0 && limit < room {
		room, what, remedy = limit, "--gpu-memory allows", "raise it, or "+remedy
	}
	if bytesPerRank > room/sharing {
		return exit.Usagef("%s cannot fit: it needs %s for each of %s on a device, and %s %s; %s", w.plugin,
			units.FormatSize(bytesPerRank), units.Count(int(sharing), "rank"), what, units.FormatSize(room), remedy)
	}
	return nil
}

// DescribeDevice returns the device as results show it, and what readers must know of figures from it.
func (n *Node) DescribeDevice(spec Spec, device *hardware.Device) (results.Device, []string) {
	described := results.Device{Kind: device.Kind, Name: device.GPUs[0].Name}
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

// ProveInterposer checks, in a job of its own, that the interposer can be put under the executable
// and intercepts. Whether it was loaded is for each run to find.
func (n *Node) ProveInterposer(ctx context.Context, spec Spec, device *hardware.Device, executable string) (_ results.Interposer, warnings []string, err error) {
	env := baseEnv(spec, device)
	setup, inherited, err := n.prepareInterposer(ctx, spec, env)
	if err != nil {
		return results.Interposer{}, nil, err
	}
	defer func() { err = errors.Join(err, setup.Release(ctx)) }()
	described := results.Interposer{
		Name: spec.Interposer.Name, Label: spec.Interposer.Label,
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
