package isolate

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/native/cuda"
)

const (
	// shareTolerance is how many points a share may be from its limit.
	shareTolerance = 5
	// A limiter needs longer to show its share than a neighbour does to show its harm.
	shareDurations = 4
	shareRepeats   = 3
)

// The cap is tested at a size of its own, small enough that what escapes it harms nobody.
var testedCap = map[string]int64{hardware.CUDA: 2 << 30, hardware.CPU: 256 << 20}

// checkPromises tests each interposer's limits with no neighbour.
func (r *runner) checkPromises(ctx context.Context) error {
	for _, v := range r.variants {
		if v.interposer.Name == interpose.None {
			continue
		}
		for _, kind := range cuda.MemoryKinds {
			r.progress(v.interposer.Label+": the cap on "+kind+" memory", 0)
			r.Result.Promises = append(r.Result.Promises, r.checkCap(ctx, v.interposer, kind))
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
		}
		for _, kind := range []string{"launches", "graphs"} {
			r.progress(v.interposer.Label+": the share of "+kind, 0)
			r.Result.Promises = append(r.Result.Promises, r.checkShare(ctx, v.interposer, kind))
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
		}
	}
	return nil
}

func (r *runner) checkCap(ctx context.Context, interposer interpose.Request, kind string) results.Promise {
	limit := min(testedCap[r.device.Kind], r.device.GPUs[0].Memory/2)
	promise := results.Promise{Interposer: interposer.Label, Limit: "memory", Kind: kind, Promised: float64(limit)}
	report, err := r.node.ProbeCap(ctx, r.jobRequest(interposer, interpose.Limits{MemoryBytes: limit}, 0), r.device, kind)
	switch {
	case err != nil:
		promise.Failed, promise.Problem = true, err.Error()
	case report.Unsupported:
		promise.Problem = "not offered here"
	case report.Error != "" && !report.OutOfMemory && report.Obtained > 0:
		promise.Got, promise.Failed = float64(report.Obtained), true
		promise.Problem = "the cap held, but the refusal was not CUDA's out-of-memory: " + report.Error
	case report.Error != "" && !report.OutOfMemory:
		promise.Failed, promise.Problem = true, report.Error
	default:
		// A cap that allows nothing is no cap that holds.
		promise.Got, promise.Failed = float64(report.Obtained), report.Obtained > limit || report.Obtained == 0
	}
	return promise
}

// checkShare repeats a miss, and then judges the median, so that one disturbed measurement breaks no promise.
func (r *runner) checkShare(ctx context.Context, interposer interpose.Request, kind string) results.Promise {
	promise := results.Promise{Interposer: interposer.Label, Limit: "compute", Kind: kind, Promised: float64(r.Result.Share)}
	var shares []float64
	for attempt := range shareRepeats {
		limited, errLimited := r.timeProducts(ctx, interposer, kind)
		unlimited, err := r.timeProducts(ctx, interpose.Bare, kind)
		if err = cmp.Or(errLimited, err); err != nil {
			promise.Failed, promise.Problem = true, err.Error()
			break
		}
		shares = append(shares, 100*unlimited/limited)
		promise.Got = stats.Median(shares)
		promise.Failed = math.Abs(promise.Got-promise.Promised) > shareTolerance
		if attempt == 0 && !promise.Failed {
			break
		}
	}
	return promise
}

// timeProducts returns the mean step of work that keeps the device busy.
func (r *runner) timeProducts(ctx context.Context, interposer interpose.Request, kind string) (ms float64, err error) {
	const name = "arithmetic"
	workload, err := r.node.PlanWorkload(ctx, job.WorkloadRequest{
		Request: r.jobRequest(interposer, interpose.Limits{ComputePercent: r.Result.Share}, 0), Workload: "stress",
		Cases: []string{name}, Params: map[string]string{"graph": fmt.Sprint(kind == "graphs")},
	})
	if err != nil {
		return 0, err
	}
	duration := r.Request.Duration
	if interposer.Name != interpose.None {
		duration *= shareDurations
	}
	err = r.withJobs(ctx, []*job.Workload{workload}, func(runs []*job.Run) error {
		times, err := measure(ctx, runs[0], name, duration, true)
		ms = times.Mean
		return err
	})
	return ms, err
}
