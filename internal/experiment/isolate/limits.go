package isolate

import (
	"context"
	"math"
	"strconv"

	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/secret"
	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/native/cuda"
)

const (
	// shareTolerance is how many percentage points a measured share may differ from its limit.
	shareTolerance = 5
	// shareDurations lengthens a throttled measurement, because a limiter needs time to settle.
	shareDurations = 4
	// shareAttempts is how often a share is measured if the first measurement misses.
	shareAttempts = 3

	// The two ways in which work reaches the GPU.
	kernelLaunches = "launches"
	graphLaunches  = "graphs"
)

// testedMemoryLimit is, by kind of device, small enough that memory which escapes it harms nobody.
var testedMemoryLimit = map[string]int64{
	hardware.CUDA: 2 << 30,
	hardware.CPU:  256 << 20,
}

// checkLimits tests whether each interposer enforces its limits, with no neighbour.
func (r *runner) checkLimits(ctx context.Context) error {
	for _, s := range r.subjects {
		if s.interposer.Name == interpose.None {
			continue
		}

		for _, kind := range cuda.MemoryKinds {
			r.progress(s.interposer.Label+": the limit on "+kind+" memory", 0)

			if err := r.record(ctx, r.checkMemoryLimit(ctx, s.interposer, kind)); err != nil {
				return err
			}
		}

		if r.Request.Limits.ComputePercent == 0 {
			continue // only priorities are tested
		}

		for _, kind := range []string{kernelLaunches, graphLaunches} {
			r.progress(s.interposer.Label+": the share of "+kind, 0)

			if err := r.record(ctx, r.checkComputeLimit(ctx, s.interposer, kind)); err != nil {
				return err
			}
		}
	}

	return nil
}

// record adds a check to the result, unless an interrupt cut it short.
func (r *runner) record(ctx context.Context, check results.Promise) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	check.Problem = secret.Redact("", check.Problem)
	r.Result.Promises = append(r.Result.Promises, check)

	return nil
}

// checkMemoryLimit has a fresh process try to exceed the limit with one kind of allocation.
func (r *runner) checkMemoryLimit(ctx context.Context, interposer interpose.Request, kind string) results.Promise {
	limit := min(testedMemoryLimit[r.device.Kind], r.device.GPUs[0].Memory/2)
	check := results.Promise{
		Interposer: interposer.Label,
		Limit:      "memory",
		Kind:       kind,
		Promised:   float64(limit),
	}

	capped := interpose.Limits{Memory: interpose.Memory{MemoryBytes: limit}}
	request := r.jobRequest(victimRole, interposer, capped)
	report, err := r.node.ProbeCap(ctx, request, r.device, kind)
	hasOtherError := report.Error != "" && !report.OutOfMemory

	switch {
	case err != nil:
		check.Failed = true
		check.Problem = err.Error()
	case report.Unsupported:
		check.Problem = "not offered here"
	case hasOtherError && report.Obtained > 0:
		check.Got = float64(report.Obtained)
		check.Failed = true
		check.Problem = "the limit was enforced, but the error was not CUDA's out-of-memory: " + report.Error
	case hasOtherError:
		check.Failed = true
		check.Problem = report.Error
	default:
		check.Got = float64(report.Obtained)
		check.Failed = report.Obtained > limit || report.Obtained == 0 // refusing everything is wrong too
	}

	return check
}

// checkComputeLimit compares throughput under the limit with throughput under no interposer. After
// a miss it measures again and judges the median, so that one disturbed measurement cannot fail it.
func (r *runner) checkComputeLimit(ctx context.Context, interposer interpose.Request, kind string) results.Promise {
	check := results.Promise{
		Interposer: interposer.Label,
		Limit:      "compute",
		Kind:       kind,
		Promised:   float64(r.Result.Share),
	}

	var shares []float64

	for attempt := range shareAttempts {
		share, err := r.measureShare(ctx, interposer, kind)
		if err != nil {
			check.Failed = true
			check.Problem = err.Error()

			break
		}

		shares = append(shares, share)
		check.Got = stats.Median(shares)
		check.Failed = math.Abs(check.Got-check.Promised) > shareTolerance

		if attempt == 0 && !check.Failed {
			break
		}
	}

	return check
}

// measureShare returns the percentage of its unlimited throughput that a job gets under the compute limit.
func (r *runner) measureShare(ctx context.Context, interposer interpose.Request, kind string) (float64, error) {
	limitedMS, err := r.timeMatrixProducts(ctx, interposer, kind)
	if err != nil {
		return 0, err
	}

	unlimitedMS, err := r.timeMatrixProducts(ctx, interpose.Bare, kind)
	if err != nil {
		return 0, err
	}

	return 100 * unlimitedMS / limitedMS, nil
}

// timeMatrixProducts returns the mean step, in milliseconds, of work that keeps the device busy.
func (r *runner) timeMatrixProducts(ctx context.Context, interposer interpose.Request, kind string) (float64, error) {
	variant, err := trial.PlanWorkload(ctx, r.node, job.WorkloadRequest{
		Request:  r.jobRequest(victimRole, interposer, interpose.Limits{ComputePercent: r.Result.Share}),
		Workload: "stress",
		Cases:    []string{"arithmetic"},
		Params:   map[string]string{"graph": strconv.FormatBool(kind == graphLaunches)},
	})
	if err != nil {
		return 0, err
	}

	duration := r.Request.Duration
	if interposer.Name != interpose.None {
		duration *= shareDurations
	}

	var got timing

	err = r.withGroup(ctx, func(group *trial.Group) error {
		tenants, err := r.startTenants(ctx, group, variant)
		if err != nil {
			return err
		}

		got, err = tenants[0].measure(ctx, duration, true)

		return err
	})

	return got.mean, err
}
