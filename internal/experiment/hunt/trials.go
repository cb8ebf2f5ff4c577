package hunt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/secret"
	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/plugins/host"
)

const (
	turnsATrial  = 8
	keptFailures = 10
)

var (
	// errRefused is a point that the workload's plan refuses or skips, which is no failure.
	errRefused = errors.New("the workload refuses the point")
	// errAtDefaults marks a failure to measure the yardstick of a collapse.
	errAtDefaults = errors.New("at the defaults")
)

// trials scores points by running them in fresh processes.
type trials struct {
	*Plan
	turns  *rand.Rand
	scored int
	usual  map[string]float64 // the watched metric at the defaults, by case
}

func (t *trials) score(ctx context.Context, point Point) (score float64, err error) {
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	t.Result.Trials++
	if t.Request.Collapse == "" {
		score, err = t.overhead(ctx, t.jobAt(point))
	} else {
		score, err = t.collapse(ctx, t.jobAt(point))
	}
	switch {
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case err == nil:
		t.scored++
		t.node.Log.Debug("trial", "ratio", math.Exp(score), "command", t.command(point))
		return score, nil
	case errors.Is(err, errAtDefaults) && failure.IsUsage(err):
		return 0, err
	case !errors.Is(err, errRefused) && len(t.Result.Failures) < keptFailures:
		t.Result.Failures = append(t.Result.Failures, results.FailedTrial{Error: secret.Redact("", err.Error()), Command: t.command(point)})
	}
	return 0, ErrNoScore
}

// overhead takes the worst of the cases that the plan makes of the point's.
func (t *trials) overhead(ctx context.Context, spec job.WorkloadRequest) (float64, error) {
	baseline, worst := spec, math.Inf(-1)
	baseline.Interposer, baseline.Limits = interpose.Bare, interpose.Limits{}
	err := t.race(ctx, []job.WorkloadRequest{spec, baseline}, func(turns [][]float64, _ *results.Case) error {
		worst = max(worst, stats.PairedLogRatio(turns[0], turns[1]))
		return nil
	})
	return worst, err
}

// collapse sets the metric against its value at the defaults, in the same case.
func (t *trials) collapse(ctx context.Context, spec job.WorkloadRequest) (float64, error) {
	name := spec.Cases[0]
	if t.usual[name] == 0 {
		usual := t.Request.Job
		usual.Cases = spec.Cases
		var values []float64
		for range repeats {
			value, err := t.metric(ctx, usual)
			if err != nil {
				return 0, fmt.Errorf("%w: %w", errAtDefaults, err)
			}
			values = append(values, value)
		}
		t.usual[name] = stats.Median(values)
	}
	value, err := t.metric(ctx, spec)
	return math.Log(t.usual[name] / value), err
}

// metric takes the best of the cases that the plan makes of the point's.
func (t *trials) metric(ctx context.Context, spec job.WorkloadRequest) (float64, error) {
	best := 1e-100 // a rate of nothing has collapsed, but must have a logarithm
	err := t.race(ctx, []job.WorkloadRequest{spec}, func(_ [][]float64, measured *results.Case) error {
		metric, has := measured.Metrics[t.Request.Collapse]
		if !has {
			return fmt.Errorf("--collapse: case %s: %w", measured.Name, failure.Unknown("metric", t.Request.Collapse, slices.Sorted(maps.Keys(measured.Metrics))))
		}
		best = max(best, metric.Median)
		return nil
	})
	return best, err
}

// race starts the jobs, and for each case lets them take turns. It passes on each one's turns, and
// the first one's case, whose answer is checked.
func (t *trials) race(ctx context.Context, specs []job.WorkloadRequest, each func(turns [][]float64, first *results.Case) error) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, t.Request.TrialTimeout, fmt.Errorf("it ran for more than the --trial-timeout of %s", t.Request.TrialTimeout))
	defer cancel()
	var runs []*job.Run
	var cases []string
	defer func() { err = cmp.Or(err, job.CloseAll(ctx, runs, &t.Result.Warnings)) }()
	for _, spec := range specs {
		spec.Stall = t.Request.TrialTimeout // so that the one limit which the user can raise comes first
		workload, errPlan := t.node.PlanWorkload(ctx, spec)
		if failure.IsUsage(errPlan) {
			return errRefused
		} else if errPlan != nil { // the plugin may have died of this point, so the next gets a fresh one
			return cmp.Or(errPlan, t.node.ClosePlugins(host.Workload))
		}
		if cases = workload.Runnable(); len(cases) == 0 {
			return errRefused
		}
		run, errStart := workload.Start(ctx, io.Discard) // a failure's last lines are in its error
		if errStart != nil {
			return errStart
		}
		runs = append(runs, run)
	}
	for _, name := range cases {
		turns, first, err := t.takeTurns(ctx, runs, name)
		if err == nil {
			err = each(turns, first)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *trials) takeTurns(ctx context.Context, runs []*job.Run, name string) (turns [][]float64, first *results.Case, err error) {
	measurements := make([]*harness.Measurement, len(runs))
	for i, run := range runs {
		if measurements[i], err = run.Begin(ctx, name, harness.Goal{Duration: t.Request.Duration}); err != nil {
			return nil, nil, err
		}
	}
	turns = make([][]float64, len(runs))
	// Only turns that all have taken can be paired, so the first to finish ends the race.
	for !slices.ContainsFunc(measurements, func(m *harness.Measurement) bool { return m.Progress() == 1 }) {
		for _, i := range t.turns.Perm(len(runs)) {
			perStep, err := measurements[i].Batch(ctx, t.Request.Duration/turnsATrial)
			if err != nil {
				return nil, nil, err
			}
			turns[i] = append(turns[i], float64(perStep))
		}
	}
	first, err = runs[0].Finish(ctx, measurements[0], true)
	return turns, first, err
}
