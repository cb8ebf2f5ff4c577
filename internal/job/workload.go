package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/rendezvous"
)

// After an interrupt the batch under way may finish. Under MPS it gets longer, because a client
// killed with work on the GPU can harm the server.
const (
	interruptGrace    = 700 * time.Millisecond
	mpsInterruptGrace = 10 * time.Second
)

const throttledWarmUp = 300 * time.Millisecond

// Run is a workload whose ranks are set up.
type Run struct {
	*harness.Session
	workload *Workload
	stage    *stage
	group    *host.Group
	watcher  *interpose.Watcher
	result   results.Result
}

// Start starts fresh ranks, which print to output, and has them set up.
func (w *Workload) Start(ctx context.Context, output io.Writer) (*Run, error) {
	spec := w.Request.Request
	stage, err := w.node.setStage(ctx, spec, w.Device, w.Device.Kind == hardware.CUDA && w.Device.RanksPerGPU(spec.Ranks) > 1)
	if err != nil {
		return nil, err
	}
	r := &Run{workload: w, stage: stage, watcher: stage.interposer.Watch(output), result: w.Header()}
	r.result.Started = time.Now().UTC().Truncate(time.Millisecond)
	if err := r.start(ctx); err != nil {
		if r.group != nil {
			r.group.Kill()
		}
		return nil, errors.Join(err, stage.close())
	}
	return r, nil
}

func (r *Run) start(ctx context.Context) (err error) {
	w, stage := r.workload, r.stage
	store := w.Request.Placement.Store
	if store.Address == "" {
		store.Secret = rendezvous.NewSecret()
		server, err := rendezvous.Listen(loopback+":0", store.Secret)
		if err != nil {
			return err
		}
		store.Address, stage.cleanups = server.Address(), append(stage.cleanups, server.Close)
	}
	dir, err := w.node.Scratch.Subdir()
	if err != nil {
		return err
	}
	stage.cleanups = append(stage.cleanups, func() error { return os.RemoveAll(dir) })

	plan, options := stage.plan, w.node.PluginOptions()
	if w.Request.nodes() == 1 {
		plan.Env = launcher.MergeEnv(plan.Env, hardware.LoopbackEnv(plan.Env))
	}
	options.Stderr, options.StartTimeout = r.watcher, PluginTimeout+time.Duration(len(plan.Specs))*100*time.Millisecond
	w.node.Log.Debug("starting ranks", "workload", w.plugin.Name, "ranks", len(plan.Specs), "interposer", w.Request.Interposer.Label)
	if r.group, err = host.Start(ctx, w.plugin, plan, options); err != nil {
		return err
	}

	config := harness.Config{Cause: r.group.Cause, Ending: r.group.Job.Ending(), Stall: cmp.Or(w.Request.Stall, DefaultStall), Grace: interruptGrace}
	if w.Request.MPS {
		config.Grace = mpsInterruptGrace
	}
	for local, spec := range plan.Specs {
		if err := stage.interposer.CheckLoaded(r.group.Job.Processes[local].PID()); err != nil {
			return fmt.Errorf("rank %d on %s: %w", spec.Rank, launcher.Hostname(), err)
		}
		rank := harness.Rank{Delay: w.Request.Straggle[spec.Rank], Workload: pluginpb.NewWorkloadClient(r.group.Conns[local]), Setup: &pluginpb.SetupRequest{
			Job: w.job, Rank: int32(spec.Rank), LocalRank: int32(local), LocalSize: int32(len(plan.Specs)),
			DeviceOrdinal: int32(w.Device.Ordinal(local)), ScratchDir: dir,
			StoreAddress: store.Address, StoreSecret: store.Secret, StoreScope: store.Scope + "workload",
		}}
		if len(spec.CPUs) > 0 {
			rank.CPU = new(int32(spec.CPUs[len(spec.CPUs)-1])) // the first CPUs take more interrupts
		}
		if w.Device.Kind == hardware.CUDA {
			rank.GPU = w.Device.GPUs[w.Device.Ordinal(local)].UUID
			config.NVML, _ = w.node.NVML() // the result has a warning if there is none
		}
		config.Ranks = append(config.Ranks, rank)
	}
	r.result.Interposer.Loaded = len(stage.interposer.Libraries) > 0
	if r.Session, err = harness.Open(ctx, config); err != nil {
		return err
	}
	if stage.mps != nil && len(w.job.GetCases()) > 0 && !stage.mps.Serving() {
		r.result.Device.MPS = false
		r.warn("no rank connected to the MPS daemon, so these figures are not under MPS")
	}
	return nil
}

// Begin warms a case up, for long enough to use up the burst that a compute limit allows a job which has been idle.
func (r *Run) Begin(ctx context.Context, name string, goal harness.Goal) (*harness.Measurement, error) {
	if r.workload.Request.Limits.ComputePercent != 0 {
		goal.WarmUp = throttledWarmUp
	}
	return r.Session.Begin(ctx, name, goal)
}

// Finish puts a measured case in the result and returns it, or nil on a node that does not hold
// rank 0. It fails if the answer is checked and is wrong.
func (r *Run) Finish(ctx context.Context, measurement *harness.Measurement, verify bool) (*results.Case, error) {
	c, err := measurement.Finish(ctx, verify)
	if c == nil {
		return nil, err
	}
	if c.Efficiency != nil {
		r.rate(c.Efficiency)
	}
	r.result.Cases = append(r.result.Cases, *c)
	if t := c.Telemetry; t != nil && len(t.ThrottleReasons) > 0 {
		r.warn(fmt.Sprintf("the GPU's clock was throttled (%s) during case %s", strings.Join(t.ThrottleReasons, ", "), c.Name))
	}
	if c.Wrong != "" {
		return c, fmt.Errorf("%s: wrong answer in case %s, %s", r.workload.plugin, c.Name, c.Wrong)
	}
	return c, nil
}

// rate sets the case's arithmetic against the GPU's peak.
func (r *Run) rate(e *results.Efficiency) {
	device := r.workload.Device
	if e.PeakTFLOPS = cmp.Or(r.workload.Request.PeakTFLOPS, hardware.PeakTFLOPS(device.GPUs[0].Name, e.Precision)); e.PeakTFLOPS != 0 {
		e.MFU = 100 * e.TFLOPS / e.PeakTFLOPS
		e.HFU = e.MFU * (1 + e.RecomputedFLOPs/e.FLOPs)
	} else if device.Kind == hardware.CUDA {
		r.warn(fmt.Sprintf("there is no MFU, because gorun does not know the %s peak of %s; pass --peak-tflops", e.Precision, device.GPUs[0].Name))
	}
}

func (r *Run) warn(warnings ...string) { results.Warn(&r.result.Warnings, warnings...) }

// Skip puts a case that the workload's plan skips in the result, and reports whether it is one.
func (r *Run) Skip(name string) bool {
	reason := r.workload.Skipped[name]
	if reason != "" {
		r.result.Cases = append(r.result.Cases, results.Case{Name: name, Skipped: reason, Stragglers: []int{}, Ranks: []results.Rank{}})
	}
	return reason != ""
}

// Close ends the ranks and returns the result of the cases that were added.
func (r *Run) Close(ctx context.Context) (*results.Result, error) {
	err := r.Session.Close(ctx)
	if err != nil {
		r.group.Kill()
	} else if err = r.group.Close(); err != nil {
		err = fmt.Errorf("%s, after teardown: %w", r.workload.plugin, err)
	}
	result := r.result
	result.Warnings = append(result.Warnings, r.watcher.Warnings()...)
	result.Verified = !slices.ContainsFunc(result.Cases, func(c results.Case) bool {
		return c.Skipped == "" && (c.Verified == nil || !*c.Verified)
	})
	return &result, errors.Join(err, r.stage.close())
}

// CloseAll closes runs of which only the warnings are wanted. It does so at once, since a GPU's context is slow to end.
func CloseAll(ctx context.Context, runs []*Run, warnings *[]string) error {
	closed, errs := make([]*results.Result, len(runs)), make([]error, len(runs))
	var closing sync.WaitGroup
	for i, run := range runs {
		closing.Go(func() { closed[i], errs[i] = run.Close(ctx) })
	}
	closing.Wait()
	for _, result := range closed {
		results.Warn(warnings, result.Warnings...)
	}
	return cmp.Or(errs...)
}

// Measure runs each case to the goal in one set of ranks. After a wrong answer or a failure it returns,
// with the error, a result of the cases that were completed, if there are any.
func (w *Workload) Measure(ctx context.Context, goal harness.Goal, progress func(name string, done float64)) (*results.Result, error) {
	run, err := w.Start(ctx, w.node.Stderr)
	if err != nil {
		return nil, err
	}
	for _, name := range w.Cases {
		if err = run.measure(ctx, name, goal, progress); err != nil {
			break
		}
	}
	if err == nil && w.Request.Trace.Dir != "" {
		err = run.trace(ctx, progress)
	}
	result, errClose := run.Close(ctx)
	if len(result.Cases) == 0 || w.Request.Placement.World.Node != 0 {
		return nil, cmp.Or(err, errClose)
	}
	result.Verified = result.Verified && len(result.Cases) == len(w.Cases)
	return result, cmp.Or(err, errClose)
}

func (r *Run) measure(ctx context.Context, name string, goal harness.Goal, progress func(string, float64)) error {
	if r.Skip(name) {
		return nil
	}
	progress(name, 0)
	measurement, err := r.Begin(ctx, name, goal)
	if err != nil {
		return err
	}
	if err := measurement.Complete(ctx, func(done float64) { progress(name, done) }); err != nil {
		return err
	}
	_, err = r.Finish(ctx, measurement, true)
	return err
}

// trace comes after every case has been measured, because a profiler may slow the process for good.
func (r *Run) trace(ctx context.Context, progress func(string, float64)) error {
	names := r.workload.job.GetCases()
	for i, name := range names {
		progress("tracing "+name, float64(i)/float64(len(names)))
		trace := r.workload.Request.Trace
		if len(names) > 1 {
			trace.Dir = filepath.Join(trace.Dir, url.PathEscape(strings.NewReplacer("/", "_", ".", "_").Replace(name)))
		}
		warnings, err := r.Trace(ctx, name, trace)
		if err != nil {
			return err
		}
		r.warn(warnings...)
		if at := slices.IndexFunc(r.result.Cases, func(c results.Case) bool { return c.Name == name }); at >= 0 {
			r.result.Cases[at].Trace = trace.Dir
		}
	}
	return nil
}
