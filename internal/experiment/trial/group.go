package trial

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/gorun/gorun/internal/measure/results"
)

const (
	mayNotFit = "the jobs may not fit in the device's memory together; " +
		"if one runs out of memory, lower their sizes"
	workloadWithoutCUDA = "the workload made no CUDA call, so its figures say nothing of the interposer's cost"
)

// Group is a set of trials that are alive at the same time.
type Group struct {
	engine   *Engine
	trials   []*Trial
	watch    *interferenceWatch // begins before the first trial starts
	warnings []string           // for every trial
	leaves   []func()           // from [Nodes.enlist]
}

// WithGroup calls use, which starts jobs in the group and drives them. It then ends all of the
// jobs, and returns their warnings and the first error.
func (e *Engine) WithGroup(ctx context.Context, use func(*Group) error) (warnings []string, err error) {
	group := &Group{engine: e}

	err = use(group)
	group.end(ctx)

	for _, t := range group.trials {
		err = cmp.Or(err, t.Err)
		results.Warn(&warnings, t.Result.Warnings...)
	}

	return warnings, err
}

// Start starts a trial of a workload beside those that the group has already.
func (g *Group) Start(ctx context.Context, variant *Variant, output io.Writer) (*Trial, error) {
	t := g.add(ctx, variant, output)

	if !fitTogether(g.trials) {
		results.Warn(&g.warnings, mayNotFit)
	}

	return t, t.Err
}

// RunProgram runs a trial of a program to its end, beside the group's other trials. It prints to an empty log.
func (g *Group) RunProgram(ctx context.Context, variant *Variant, log *os.File) *Trial {
	t := g.add(ctx, variant, log)
	g.engine.runProgram(ctx, t)

	return t
}

func (g *Group) add(ctx context.Context, variant *Variant, output io.Writer) *Trial {
	t := New(variant, output)
	g.leaves = append(g.leaves, g.engine.nodes.enlist(ctx, t))
	g.engine.nodes.agree(ctx, t, nil) // it may be broken on one node only

	g.start(ctx, t)

	return t
}

// start adds a trial to the group and, if it is a workload's, starts its ranks. Jobs start one at a
// time, because HAMi finds its host PID by watching which process appears on the GPU.
func (g *Group) start(ctx context.Context, t *Trial) {
	if g.watch == nil {
		g.watch = watchInterference(g.engine.node, t.Variant)
	}

	g.trials = append(g.trials, t)

	if t.Err != nil || t.Workload == nil {
		return
	}

	placed := *t.Workload
	placed.Request.Placement = t.placement

	run, err := placed.Start(t.ctx, t.output)
	t.Run = run
	g.engine.nodes.agree(ctx, t, err)
}

// end stops the group's ranks, and completes each trial's result with the group's warnings.
func (g *Group) end(ctx context.Context) {
	if len(g.trials) == 0 {
		return
	}

	nodes := g.engine.nodes

	for _, t := range g.trials {
		g.findDriver(ctx, t)
	}

	for i, err := range closeAll(g.trials) {
		nodes.agree(ctx, g.trials[i], err)
	}

	interference := slices.Concat(Exchange(ctx, nodes, g.watch.warnings())...)
	for _, t := range g.trials {
		t.warn(g.warnings...)
		t.warn(interference...)

		hasMeasured := t.Workload != nil && len(t.Workload.Runnable()) > 0
		if hasMeasured && t.Driver == results.NoDevice && !t.Header.Interposer.IsNone() {
			t.warn(workloadWithoutCUDA)
		}
	}

	for _, leave := range g.leaves {
		leave()
	}
}

// findDriver records whether a workload's ranks, which must still be alive, have loaded a CUDA driver on any node.
func (g *Group) findDriver(ctx context.Context, t *Trial) {
	if t.Workload == nil || t.Err != nil {
		return
	}

	t.Driver = results.NoDevice
	if slices.Contains(Exchange(ctx, g.engine.nodes, t.Run.HasDriver()), true) {
		t.Driver = t.Device.Kind
	}
}

// closeAll ends the trials' ranks, and returns an error or nil for each trial. It ends them all at
// once, because a GPU context is slow to destroy.
func closeAll(trials []*Trial) []error {
	errs := make([]error, len(trials))

	var closing sync.WaitGroup

	for i, t := range trials {
		if t.Run == nil {
			continue
		}

		closing.Go(func() {
			result, err := t.Run.Close(t.ctx)
			t.Result = *result
			errs[i] = err
		})
	}

	closing.Wait()

	return errs
}
