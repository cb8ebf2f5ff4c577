package job

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/units"
)

// WorkloadRequest is a job that the harness measures.
type WorkloadRequest struct {
	Request
	Workload string
	Params   map[string]string
	Cases    []string // empty for all
	// Straggle holds a wait to plant in each step, by rank.
	Straggle map[int]time.Duration
	// PeakTFLOPS, if not zero, replaces the table's figure for one GPU.
	PeakTFLOPS float64
	// Trace is for [Workload.Measure]. The zero value records none.
	Trace harness.Trace
}

// Workload is a spec that has been checked and completed. It can be started any number of times.
type Workload struct {
	Request WorkloadRequest
	Device  *hardware.Device
	// Cases lists those asked for, in order; Skipped gives the reason for each that will not run.
	Cases   []string
	Skipped map[string]string

	// DeviceBytes is what the ranks on the busiest device allocate together.
	DeviceBytes int64
	// Steps, if not zero, is how many the workload wants measured unless the user says otherwise.
	Steps int

	node   *Node
	plugin host.Plugin
	job    *pluginpb.Job
	header results.Result
}

// PlanWorkload finds every mistake that can be found before a rank starts. If only the interposer
// is at fault, it returns the workload too.
func (n *Node) PlanWorkload(ctx context.Context, spec WorkloadRequest) (*Workload, error) {
	plugin, err := n.Plugin(ctx, host.Workload, spec.Workload)
	if err != nil {
		return nil, err
	}
	w := &Workload{Request: spec, node: n, plugin: plugin.Plugin}
	if w.Cases, err = chooseCases(plugin, spec.Cases); err != nil {
		return nil, err
	}
	if _, err := plugin.Resolve(spec.Params, false); err != nil { // before the slower search for a GPU
		return nil, err
	}
	if w.Device, err = n.Device(ctx, spec.Device, spec.Env); err != nil {
		return nil, err
	}
	params, err := w.plan(ctx, plugin)
	if err != nil {
		return nil, err
	}
	w.header, err = n.Describe(ctx, spec.Request, w.Device, w.plugin.Path)
	w.header.Workload, w.header.Params = spec.Workload, params
	for _, rank := range slices.Sorted(maps.Keys(spec.Straggle)) {
		w.header.Warnings = append(w.header.Warnings, fmt.Sprintf("a wait of %s was planted in each step of rank %d", spec.Straggle[rank], rank))
	}
	return w, err
}

// At returns the workload as placed for an attempt. Several nodes make a larger world, which is planned anew.
func (w *Workload) At(ctx context.Context, placement Placement) (*Workload, error) {
	for rank := range w.Request.Straggle {
		if rank >= placement.World.Size {
			return nil, failure.Usagef("--straggle: there is no rank %d among %d", rank, placement.World.Size)
		}
	}
	placed := *w
	if placed.Request.Placement = placement; placement.World.Nodes == 1 {
		return &placed, nil
	}
	replanned, err := w.node.PlanWorkload(ctx, placed.Request)
	return replanned, cmp.Or(err, w.node.ClosePlugins(host.Workload))
}

// Goal returns what was asked for or, if that is nothing, the workload's own steps or else the duration.
func (w *Workload) Goal(asked harness.Goal, duration time.Duration) harness.Goal {
	if asked.Steps == 0 && asked.Duration == 0 {
		if asked.Steps = w.Steps; w.Steps == 0 {
			asked.Duration = duration
		}
	}
	return asked
}

// Runnable returns the cases that are not skipped.
func (w *Workload) Runnable() []string { return w.job.GetCases() }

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
			return nil, fmt.Errorf("%s: %w", plugin.Plugin, failure.Unknown("case", name, known))
		}
	}
	return slices.DeleteFunc(slices.Clone(known), func(name string) bool { return len(asked) > 0 && !slices.Contains(asked, name) }), nil
}

func (w *Workload) plan(ctx context.Context, plugin *host.Client) (host.Values, error) {
	w.job = &pluginpb.Job{Params: w.Request.Params, Device: w.Device.Kind, WorldSize: int32(w.Request.worldSize()), Nodes: int32(w.Request.nodes()), Cases: w.Cases}
	plan, params, err := plugin.Plan(ctx, w.job)
	if err != nil {
		return nil, err
	}
	if w.Cases, w.Skipped = plan.GetCases(), plan.GetSkipped(); plan.GetSteps() != 0 {
		w.Steps = int(min(max(plan.GetSteps(), harness.MinSteps), harness.MaxSteps))
	}
	return params, w.checkFit(plan.GetDeviceBytes())
}

func (w *Workload) checkFit(bytesPerRank int64) error {
	sharing, gpu := int64(w.Device.RanksPerGPU(w.Request.Ranks)), w.Device.GPUs[0]
	room, what, remedy := gpu.Memory, gpu.Name+" has", "lower the sizes or --nproc"
	if limit := w.Request.Limits.MemoryBytes; limit != 0 && limit < room {
		room, what, remedy = limit, "--gpu-memory allows", "raise it, or "+remedy
	}
	if bytesPerRank > room/sharing {
		return failure.Usagef("%s cannot fit: it needs %s for each of %s on a device, and %s %s; %s", w.plugin,
			units.FormatSize(bytesPerRank), units.Count(int(sharing), "rank"), what, units.FormatSize(room), remedy)
	}
	w.DeviceBytes = bytesPerRank * sharing
	return nil
}
