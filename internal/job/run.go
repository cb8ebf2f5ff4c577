package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/gorun/gorun/internal/job/hang"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/rendezvous"
)

const (
	// After an interrupt the batch under way may finish. Under MPS it gets longer, because a client
	// that is killed with work on the GPU can harm the server.
	interruptGrace    = 700 * time.Millisecond
	mpsInterruptGrace = 10 * time.Second
	// After that the ranks have this long to tear down and exit, before they are killed.
	interruptedTeardown = 2 * time.Second

	// Ranks start one after another, so each adds to the time that the plugin has to start.
	startTimePerRank = 100 * time.Millisecond

	// A job that has been idle may run unthrottled for a moment. The warm-up must use that up.
	throttledWarmUp = 300 * time.Millisecond
)

// Run is a workload whose ranks are running and set up.
type Run struct {
	*harness.Session

	workload *Workload
	plan     *launchPlan
	store    rendezvous.Member
	group    *host.Group
	monitor  *monitor
	symptoms *interpose.Watcher
	result   results.Result
}

// Start starts fresh ranks, which print to output, and has them set up. They are ended if ctx is cancelled.
func (w *Workload) Start(ctx context.Context, output io.Writer) (*Run, error) {
	input := planInput{node: w.node, request: w.Request.Request, device: w.Device}

	plan, err := newLaunchPlan(ctx, input, launchExtensions)
	if err != nil {
		return nil, err
	}

	run := &Run{workload: w, plan: plan, symptoms: plan.interposer.Watch(output), result: w.Header()}
	run.result.Started = time.Now().UTC().Truncate(time.Millisecond)
	run.warn(plan.warnings...)

	run.store, err = run.openStore()
	if err != nil {
		return nil, errors.Join(err, plan.close())
	}

	if err := run.startRanks(ctx); err != nil {
		return nil, errors.Join(err, plan.close())
	}

	if err := run.setUp(ctx); err != nil {
		run.group.Kill()

		return nil, errors.Join(err, plan.close())
	}

	return run, nil
}

// startRanks starts a process of the plugin for each rank, under the monitor.
func (r *Run) startRanks(ctx context.Context) error {
	w := r.workload
	request := w.Request.Request

	options := w.node.PluginOptions()
	options.Stderr = r.symptoms
	options.StartTimeout += time.Duration(request.Ranks) * startTimePerRank

	w.node.Log.Debug("starting ranks",
		"workload", w.plugin.Name, "ranks", request.Ranks, "interposer", request.Interposer.Label)

	if request.Hang != 0 {
		r.plan.ActivityInterval = hang.CheckInterval(request.Hang)
		r.plan.PipeAlways = true
	}

	group, err := host.Start(ctx, w.plugin, r.plan.Plan, options)
	if err != nil {
		return err
	}

	r.group = group
	r.monitor = &monitor{
		node:      w.node,
		request:   request,
		plan:      r.plan,
		ranks:     group.Job,
		calls:     newRankCalls(group.Conns),
		killDelay: r.interruptGrace() + interruptedTeardown,
	}
	r.monitor.start(ctx)

	return nil
}

func (r *Run) interruptGrace() time.Duration {
	if r.workload.Request.MPS {
		return mpsInterruptGrace
	}

	return interruptGrace
}

// setUp checks that the ranks have the interposer, and opens the harness's session with them.
func (r *Run) setUp(ctx context.Context) error {
	if err := r.checkLoaded(); err != nil {
		return err
	}

	config, err := r.harnessConfig()
	if err != nil {
		return err
	}

	r.Session, err = harness.Open(ctx, config)
	if err != nil {
		return err
	}

	usedGPU := len(r.workload.Runnable()) > 0
	if r.plan.mps != nil && usedGPU && !r.plan.mps.Serving() {
		r.result.Device.MPS = false
		r.warn("no rank connected to the MPS daemon, so these figures are not under MPS")
	}

	return nil
}

func (r *Run) checkLoaded() error {
	r.result.Interposer.Loaded = len(r.plan.interposer.Libraries) > 0

	for local, process := range r.group.Job.Processes {
		err := r.plan.checkLoaded(local, process)
		if err == nil {
			continue
		}

		if !r.workload.Request.mayRunUnverified(err) {
			return err
		}

		r.result.Interposer.Loaded = false
		r.warn(err.Error())
	}

	return nil
}

func (r *Run) harnessConfig() (harness.Config, error) {
	w := r.workload

	scratchDir, err := w.node.Scratch.Subdir()
	if err != nil {
		return harness.Config{}, err
	}

	r.plan.onClose(func() error { return os.RemoveAll(scratchDir) })

	config := harness.Config{
		Cause:  r.cause,
		Ending: r.group.Job.Ending(),
		Stall:  cmp.Or(w.Request.Stall, DefaultStall+2*w.Request.Hang),
		Grace:  r.interruptGrace(),
	}

	if w.Device.Kind == hardware.CUDA {
		config.NVML, _ = w.node.NVML() // the result has a warning if there is none
	}

	for local := range r.plan.Specs {
		config.Ranks = append(config.Ranks, r.harnessRank(local, scratchDir))
	}

	return config, nil
}

// cause replaces the error of a call to a rank with the reason behind it.
func (r *Run) cause(err error) error {
	if hung := r.monitor.hung.Load(); hung != nil {
		return hung
	}

	return r.group.Cause(err)
}

// openStore returns the job's store. A job on one node has none yet, so it gets one of its own.
func (r *Run) openStore() (rendezvous.Member, error) {
	store := r.workload.Request.Placement.Store
	if store.Address != "" {
		return store, nil
	}

	store.Secret = rendezvous.NewSecret()

	server, err := rendezvous.Listen(loopback+":0", store.Secret)
	if err != nil {
		return rendezvous.Member{}, err
	}

	r.plan.onClose(server.Close)
	store.Address = server.Address()

	return store, nil
}

func (r *Run) harnessRank(local int, scratchDir string) harness.Rank {
	w := r.workload
	spec := r.plan.Specs[local]
	ordinal := w.Device.Ordinal(local)

	rank := harness.Rank{
		Workload: pluginpb.NewWorkloadClient(r.monitor.calls.ranks[local]),
		Alone:    w.Request.StandIn != nil,
		Delay:    w.Request.Straggle[spec.Rank],
		Setup: &pluginpb.SetupRequest{
			Job:           w.job,
			Rank:          int32(spec.Rank),
			LocalRank:     int32(local),
			LocalSize:     int32(len(r.plan.Specs)),
			DeviceOrdinal: int32(ordinal),
			ScratchDir:    scratchDir,
			StoreAddress:  r.store.Address,
			StoreSecret:   r.store.Secret,
			StoreScope:    r.store.Scope + "workload",
		},
	}

	if len(spec.CPUs) > 0 {
		rank.CPU = new(int32(spec.CPUs[len(spec.CPUs)-1])) // the last, because the first CPUs take more interrupts
	}

	if w.Device.Kind == hardware.CUDA {
		rank.GPU = w.Device.GPUs[ordinal].UUID
	}

	return rank
}

// Begin warms a case up, and returns its measurement with no step in it yet.
func (r *Run) Begin(ctx context.Context, name string, goal harness.Goal) (*harness.Measurement, error) {
	if r.workload.Request.Limits.ComputePercent != 0 {
		goal.WarmUp = throttledWarmUp
	}

	return r.Session.Begin(ctx, name, goal)
}

// Finish puts a measured case in the result and returns it, or nil on a node that does not hold
// rank 0. It fails if the answer is verified and is wrong.
func (r *Run) Finish(ctx context.Context, measurement *harness.Measurement, verify bool) (*results.Case, error) {
	measured, err := measurement.Finish(ctx, verify)
	if measured == nil {
		return nil, err
	}

	if measured.Efficiency != nil {
		r.addUtilisation(measured.Efficiency)
	}

	r.result.Cases = append(r.result.Cases, *measured)

	if telemetry := measured.Telemetry; telemetry != nil && len(telemetry.ThrottleReasons) > 0 {
		reasons := strings.Join(telemetry.ThrottleReasons, ", ")
		r.warn(fmt.Sprintf("the GPU's clock was throttled (%s) during case %s", reasons, measured.Name))
	}

	if measured.Wrong != "" {
		return measured, fmt.Errorf("%s: wrong answer in case %s, %s", r.workload.plugin, measured.Name, measured.Wrong)
	}

	return measured, nil
}

// addUtilisation sets the case's arithmetic against the GPU's peak, as MFU and HFU.
func (r *Run) addUtilisation(efficiency *results.Efficiency) {
	device := r.workload.Device
	name := device.GPUs[0].Name

	efficiency.PeakTFLOPS = cmp.Or(r.workload.Request.PeakTFLOPS, hardware.PeakTFLOPS(name, efficiency.Precision))

	switch {
	case efficiency.PeakTFLOPS != 0:
		efficiency.MFU = 100 * efficiency.TFLOPS / efficiency.PeakTFLOPS
		efficiency.HFU = efficiency.MFU * (1 + efficiency.RecomputedFLOPs/efficiency.FLOPs)
	case device.Kind == hardware.CUDA:
		r.warn(fmt.Sprintf("there is no MFU, because gorun does not know the %s peak of %s; pass --peak-tflops",
			efficiency.Precision, name))
	}
}

func (r *Run) warn(warnings ...string) { results.Warn(&r.result.Warnings, warnings...) }

// Skip reports whether the workload skips a case, and if so puts the case in the result with the reason.
func (r *Run) Skip(name string) bool {
	reason := r.workload.Skipped[name]
	if reason == "" {
		return false
	}

	skipped := results.Case{Name: name, Skipped: reason, Stragglers: []int{}, Ranks: []results.Rank{}}
	r.result.Cases = append(r.result.Cases, skipped)

	return true
}

// HasDriver reports whether a rank on this node has loaded a CUDA driver.
func (r *Run) HasDriver() bool {
	return r.plan.interposer.HasDriver(r.group.Job)
}

// Close ends the ranks, and returns the result of the cases that were finished or skipped.
func (r *Run) Close(ctx context.Context) (*results.Result, error) {
	err := r.endRanks(ctx)

	result := r.result
	result.Warnings = append(result.Warnings, r.symptoms.Warnings()...)
	result.Verified = allVerified(result.Cases)

	return &result, errors.Join(err, r.plan.close())
}

func (r *Run) endRanks(ctx context.Context) error {
	if err := r.Session.Close(ctx); err != nil {
		r.group.Kill()
		<-r.monitor.done

		// If the monitor killed the ranks, the failed teardown is only the consequence.
		return cmp.Or(r.monitor.stopReason, err)
	}

	if err := r.group.Close(); err != nil {
		return fmt.Errorf("%s, after teardown: %w", r.workload.plugin, err)
	}

	return r.monitor.wait()
}

func allVerified(cases []results.Case) bool {
	for _, measured := range cases {
		isVerified := measured.Verified != nil && *measured.Verified
		if measured.Skipped == "" && !isVerified {
			return false
		}
	}

	return true
}
