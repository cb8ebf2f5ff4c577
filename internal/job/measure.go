package job

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
)

// defaultDuration is how long each case is measured, by device, unless the user or the workload says otherwise.
var defaultDuration = map[string]time.Duration{hardware.CUDA: 10 * time.Second, hardware.CPU: 2 * time.Second}

// Progress is told what is being measured, and what fraction of it is done.
type Progress func(name string, done float64)

// Launch measures the workload on every node of the launch, with its restarts. Only the node that
// holds rank 0 gets a result, which may come with an error as in [Workload.Measure].
func (w *Workload) Launch(
	ctx context.Context, launch Launch, asked harness.Goal, progress Progress,
) (*results.Result, error) {
	goal := w.Goal(asked, defaultDuration[w.Device.Kind])

	tooFewSteps := goal.Steps != 0 && goal.Steps < harness.MinSteps
	if tooFewSteps {
		goal.Steps = harness.MinSteps
	}

	w.Request.isWatched = true
	launch = launch.requiring(w.Request.terms(), w.measurementTerms(goal))

	var result *results.Result

	err := w.node.Attempt(ctx, launch, w.Request.Request, func(ctx context.Context, placement Placement) error {
		placed, err := w.At(ctx, placement)
		if err != nil {
			return err
		}

		result, err = placed.Measure(ctx, goal, progress)

		return err
	})

	if result != nil && tooFewSteps {
		warning := fmt.Sprintf("--steps was raised to %d, the fewest that are measured", harness.MinSteps)
		result.Warnings = append(result.Warnings, warning)
	}

	return result, err
}

// measurementTerms returns the settings of a measurement that every node must have alike.
func (w *Workload) measurementTerms(goal harness.Goal) map[string]string {
	request := w.Request
	cases := slices.Sorted(slices.Values(request.Cases))

	return map[string]string{
		"the workload":             fmt.Sprint(request.Workload, cases, w.header.Params),
		"--device":                 w.Device.Kind,
		"--steps or --duration":    fmt.Sprint(goal),
		"--trace or --trace-steps": fmt.Sprint(request.Trace.Dir != "", request.Trace.Steps),
		"--straggle":               fmt.Sprint(request.Straggle),
	}
}

// Measure runs each case to the goal in one set of ranks. After a wrong answer or a failure it returns,
// with the error, a result of the cases that were completed, if there are any.
func (w *Workload) Measure(ctx context.Context, goal harness.Goal, progress Progress) (*results.Result, error) {
	run, err := w.Start(ctx, w.node.Stderr)
	if err != nil {
		return nil, err
	}

	err = run.measureCases(ctx, goal, progress)

	// Tracing comes after every case has been measured, because a profiler may slow the process for good.
	if err == nil && w.Request.Trace.Dir != "" {
		err = run.traceCases(ctx, progress)
	}

	result, closeErr := run.Close(ctx)
	err = cmp.Or(err, closeErr)

	if len(result.Cases) == 0 || w.Request.Placement.World.Node != 0 {
		return nil, err
	}

	result.Verified = result.Verified && len(result.Cases) == len(w.Cases)

	return result, err
}

func (r *Run) measureCases(ctx context.Context, goal harness.Goal, progress Progress) error {
	for _, name := range r.workload.Cases {
		if r.Skip(name) {
			continue
		}

		progress(name, 0)

		measurement, err := r.Begin(ctx, name, goal)
		if err != nil {
			return err
		}

		if err := measurement.Complete(ctx, func(done float64) { progress(name, done) }); err != nil {
			return err
		}

		if _, err := r.Finish(ctx, measurement, true); err != nil {
			return err
		}
	}

	return nil
}

// traceCases records a trace of each case: in the trace directory, or below it if there are several.
func (r *Run) traceCases(ctx context.Context, progress Progress) error {
	names := r.workload.Runnable()

	for i, name := range names {
		progress("tracing "+name, float64(i)/float64(len(names)))

		trace := r.workload.Request.Trace
		if len(names) > 1 {
			trace.Dir = filepath.Join(trace.Dir, directoryName(name))
		}

		warnings, err := r.Trace(ctx, name, trace)
		if err != nil {
			return err
		}

		r.warn(warnings...)

		// Only the node of rank 0 has the case in its result.
		index := slices.IndexFunc(r.result.Cases, func(measured results.Case) bool { return measured.Name == name })
		if index >= 0 {
			r.result.Cases[index].Trace = trace.Dir
		}
	}

	return nil
}

// directoryName makes a case's name, which a plugin chose, safe as one element of a path.
func directoryName(caseName string) string {
	return url.PathEscape(strings.NewReplacer("/", "_", ".", "_").Replace(caseName))
}
