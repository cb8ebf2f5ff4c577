package job

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/internal/job/interpose"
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
	// Straggle holds a delay to plant in each step, by rank.
	Straggle map[int]time.Duration
	// PeakTFLOPS, if not zero, replaces the table's figure for one GPU.
	PeakTFLOPS float64
	// Trace is for [Workload.Measure]. The zero value records none.
	Trace harness.Trace
}

// Workload is a request that has been checked and completed. It can be started any number of times.
type Workload struct {
	Request WorkloadRequest
	Device  *hardware.Device
	// Cases lists the cases that were asked for, in order.
	Cases []string
	// Skipped gives the reason for each of them that will not run.
	Skipped map[string]string
	// DeviceBytes is what the ranks on the busiest device allocate together.
	DeviceBytes int64
	// Steps, if not zero, is how many steps the workload wants measured unless the user says otherwise.
	Steps int

	node   *Node
	plugin host.Plugin
	job    *pluginpb.Job
	header results.Result
}

// PlanWorkload finds every mistake that can be found before a rank starts. If only the interposer
// is at fault, it returns the workload with the error.
func (n *Node) PlanWorkload(ctx context.Context, request WorkloadRequest) (*Workload, error) {
	plugin, err := n.Plugin(ctx, host.Workload, request.Workload)
	if err != nil {
		return nil, err
	}

	cases, err := chooseCases(plugin, request.Cases)
	if err != nil {
		return nil, err
	}

	// Check the parameters before the slower search for a GPU.
	if _, err := plugin.Resolve(request.Params, false); err != nil {
		return nil, err
	}

	device, err := n.probeAndStartInterposer(ctx, request.Request)
	if err != nil {
		return nil, err
	}

	if err := n.ResolveLimits(ctx, &request.Request); err != nil {
		return nil, err
	}

	request.defaultName = request.Workload
	w := &Workload{Request: request, Device: device, Cases: cases, node: n, plugin: plugin.Plugin}

	params, err := w.askPlugin(ctx, plugin)
	if err != nil {
		return nil, err
	}

	w.header, err = n.Describe(ctx, request.Request, device, w.plugin.Path)
	w.header.Workload = request.Workload
	w.header.Params = params

	for _, rank := range slices.Sorted(maps.Keys(request.Straggle)) {
		warning := fmt.Sprintf("a wait of %s was planted in each step of rank %d", request.Straggle[rank], rank)
		w.header.Warnings = append(w.header.Warnings, warning)
	}

	return w, err
}

// probeAndStartInterposer returns the request's device. The probe and an interposer's plugin are a process each, so
// they start side by side. Only a built-in plugin does: another may be slow to start, and hold up the probe's error.
func (n *Node) probeAndStartInterposer(ctx context.Context, request Request) (*hardware.Device, error) {
	var starting sync.WaitGroup
	defer starting.Wait()

	plugin, _ := n.Catalog.Find(host.Interposer, request.Interposer.Name)
	if plugin.Builtin && plugin.Name != interpose.None {
		// An error comes again at the plugin's first use.
		starting.Go(func() { _, _ = n.Plugin(ctx, host.Interposer, plugin.Name) })
	}

	return n.Device(ctx, request.Device, request.Env)
}

// chooseCases returns the cases that were asked for, or all of them, in the workload's order.
func chooseCases(plugin *host.Client, asked []string) ([]string, error) {
	known := plugin.Description.GetCases()
	if len(asked) == 0 {
		return slices.Clone(known), nil
	}

	for _, name := range asked {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s: %w", plugin.Plugin, suggest.Unknown("case", name, known))
		}
	}

	return slices.DeleteFunc(slices.Clone(known), func(name string) bool { return !slices.Contains(asked, name) }), nil
}

// askPlugin has the plugin say which cases it will run, for how many steps and in how much memory.
// It returns the parameters, with their defaults filled in.
func (w *Workload) askPlugin(ctx context.Context, plugin *host.Client) (host.Values, error) {
	w.job = &pluginpb.Job{
		Params:    w.Request.Params,
		Device:    w.Device.Kind,
		WorldSize: int32(w.Request.worldSize()),
		Nodes:     int32(w.Request.nodes()),
		Cases:     w.Cases,
	}

	answer, params, err := plugin.Plan(ctx, w.job)
	if err != nil {
		return nil, err
	}

	if err := w.checkFit(answer.GetDeviceBytes()); err != nil {
		return nil, err
	}

	w.Cases = answer.GetCases()
	w.Skipped = answer.GetSkipped()
	w.DeviceBytes = answer.GetDeviceBytes() * int64(w.Device.RanksPerGPU(w.Request.Ranks))

	if steps := answer.GetSteps(); steps != 0 {
		w.Steps = int(min(max(steps, harness.MinSteps), harness.MaxSteps))
	}

	return params, nil
}

// checkFit refuses a workload that needs more memory than the device has, or than the cap allows.
func (w *Workload) checkFit(bytesPerRank int64) error {
	gpu := w.Device.GPUs[0]
	available := gpu.Memory
	source := gpu.Name + " has"
	remedy := "lower the sizes or --nproc"

	if limit := w.Request.Limits.MemoryBytes; limit != 0 && limit < available {
		available = limit
		source = "--gpu-memory allows"
		remedy = "raise it, or " + remedy
	}

	ranks := w.Device.RanksPerGPU(w.Request.Ranks)
	if bytesPerRank <= available/int64(ranks) {
		return nil
	}

	return failure.Usagef("%s cannot fit: it needs %s for each of %s on a device, and %s %s; %s",
		w.plugin, units.FormatSize(bytesPerRank), units.Count(ranks, "rank"), source,
		units.FormatSize(available), remedy)
}

// At returns the workload as placed for an attempt. Several nodes make a larger world, which is planned anew.
func (w *Workload) At(ctx context.Context, placement Placement) (*Workload, error) {
	for rank := range w.Request.Straggle {
		if rank >= placement.World.Size {
			return nil, failure.Usagef("--straggle: there is no rank %d among %d", rank, placement.World.Size)
		}
	}

	placed := *w
	placed.Request.Placement = placement

	if placement.World.Nodes == 1 {
		return &placed, nil
	}

	replanned, err := w.node.PlanWorkload(ctx, placed.Request)
	closeErr := w.node.ClosePlugins(host.Workload)

	return replanned, cmp.Or(err, closeErr)
}

// Goal returns how long to measure: as asked, else for the workload's own number of steps, else for the duration.
func (w *Workload) Goal(asked harness.Goal, duration time.Duration) harness.Goal {
	switch {
	case asked.Steps != 0 || asked.Duration != 0:
	case w.Steps != 0:
		asked.Steps = w.Steps
	default:
		asked.Duration = duration
	}

	return asked
}

// Runnable returns the cases that are not skipped.
func (w *Workload) Runnable() []string { return w.job.GetCases() }

// Header returns what every result of the workload will say, apart from its cases.
func (w *Workload) Header() results.Result {
	header := w.header
	header.Cases = []results.Case{}
	header.Warnings = append([]string{}, header.Warnings...)

	return header
}
