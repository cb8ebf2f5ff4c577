package isolate

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/plugins/host"
)

// minStepMS keeps the ratios of step times finite.
const minStepMS = 1e-6

// planWorkloads makes one job of each workload that is named, with the cases that are named.
func (e *Experiment) planWorkloads(ctx context.Context, names []string, request job.Request) ([]*trial.Variant, error) {
	var jobs []*trial.Variant

	for _, workload := range groupByWorkload(names) {
		workload.Request = request

		variant, err := e.planWorkload(ctx, workload)
		if err != nil {
			return nil, err
		}

		jobs = append(jobs, variant)
		e.Result.Params[workload.Workload] = variant.Header.Params
		e.warn(variant.Header.Warnings...)
	}

	return jobs, nil
}

// groupByWorkload reads WORKLOAD and WORKLOAD/CASE names into one request for each workload.
func groupByWorkload(names []string) []job.WorkloadRequest {
	var order []string

	cases := map[string][]string{}
	wantsAllCases := map[string]bool{}

	for _, name := range names {
		workload, caseName, hasCase := strings.Cut(name, "/")
		if !slices.Contains(order, workload) {
			order = append(order, workload)
		}

		if hasCase {
			cases[workload] = append(cases[workload], caseName)
		} else {
			wantsAllCases[workload] = true
		}
	}

	requests := make([]job.WorkloadRequest, len(order))
	for i, workload := range order {
		requests[i].Workload = workload
		if !wantsAllCases[workload] {
			requests[i].Cases = cases[workload]
		}
	}

	return requests
}

// planWorkload gives a workload those of the user's parameters that it has, and checks that it can be a tenant.
func (e *Experiment) planWorkload(ctx context.Context, request job.WorkloadRequest) (*trial.Variant, error) {
	plugin, err := e.node.Plugin(ctx, host.Workload, request.Workload)
	if err != nil {
		return nil, err
	}

	request.Params = maps.Clone(e.Request.Params)
	maps.DeleteFunc(request.Params, func(name, _ string) bool { return plugin.FindParam(name) == nil })

	variant, err := trial.PlanWorkload(ctx, e.node, request)
	if err != nil {
		return nil, explainRefusal(variant, err)
	}

	for _, caseName := range variant.Workload.Cases {
		if reason := variant.Workload.Skipped[caseName]; reason != "" {
			return nil, failure.Usagef("%s cannot be a tenant, which has one rank (%s); name another",
				tenantName(variant, caseName), reason)
		}
	}

	return variant, nil
}

// tenantName returns the name of a case in the matrix: WORKLOAD/CASE, or WORKLOAD if the two are the same.
func tenantName(variant *trial.Variant, caseName string) string {
	workload := variant.Header.Workload
	if caseName == workload {
		return workload
	}

	return workload + "/" + caseName
}

// workloadTenant is one case of a workload whose ranks are running.
type workloadTenant struct {
	caseName string
	trial    *trial.Trial
}

func (w workloadTenant) name() string {
	return tenantName(w.trial.Variant, w.caseName)
}

func (w workloadTenant) interposerLabel() string {
	return w.trial.Request.Interposer.Label
}

// measure times the case without a break, in milliseconds a step.
func (w workloadTenant) measure(ctx context.Context, duration time.Duration, verify bool) (timing, error) {
	began := time.Now()

	measurement, err := w.trial.Run.Begin(ctx, w.caseName, harness.Goal{Duration: duration})
	if err != nil {
		return timing{}, err
	}

	if err := measurement.Complete(ctx, func(float64) {}); err != nil {
		return timing{}, err
	}

	wall := time.Since(began)

	measured, err := w.trial.Run.Finish(ctx, measurement, verify)
	if err != nil {
		return timing{}, err
	}

	return timing{
		mean: max(measured.MSPerStep.Mean, minStepMS),
		p99:  max(measured.MSPerStep.P99, minStepMS),
		wall: wall,
	}, nil
}

// starvationTime allows for the share, and for long steps.
//
// Batches are sized by earlier steps. So at its expected pace a victim needs at most the duration
// divided by its share or, if its steps are long, the time of the fewest steps that are measured.
func (workloadTenant) starvationTime(duration time.Duration, share float64, baseline, alone timing) time.Duration {
	const fewestSteps = 1 + harness.MinSteps // with one step of warm-up

	stepNS := max(baseline.mean/share, alone.mean) * float64(time.Millisecond)
	expectedNS := max(float64(duration)/share, fewestSteps*stepNS)
	limitNS := min(starvationFactor*expectedNS, math.MaxInt64/2) // so that it fits in a Duration

	return max(minStarvationTime, time.Duration(limitNS))
}
