package isolate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/plugins/host"
)

// role is a tenant's part in the test.
type role int

const (
	victimRole role = iota
	neighbourRole

	roleCount = 2
)

// jobRequest returns the request of a one-rank job, bound to its role's CPUs.
func (e *Experiment) jobRequest(r role, interposer interpose.Request, limits interpose.Limits) job.Request {
	request := job.Request{
		Ranks:  1,
		Device: e.Request.Device,
		Env:    e.Request.Env,
		Stall:  e.Request.Stall,
	}

	if int(r) < len(e.cpus) {
		request.CPUs = [][]int{e.cpus[r]}
	}

	return trial.Under(request, interposer, limits)
}

// planTenants makes one job of each workload that is named, with the cases that are named.
func (e *Experiment) planTenants(ctx context.Context, names []string, request job.Request) ([]*trial.Variant, error) {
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

	if interposerRefused := variant != nil && failure.IsUsage(err); interposerRefused {
		return nil, fmt.Errorf("isolate always sets limits, so it needs an interposer that enforces them: %w", err)
	}

	if err != nil {
		return nil, err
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

func tenantNames(jobs []*trial.Variant) []string {
	var names []string

	for _, variant := range jobs {
		for _, caseName := range variant.Workload.Cases {
			names = append(names, tenantName(variant, caseName))
		}
	}

	return names
}

// tenant is one case of a job that is running: a row or a column of the matrix.
type tenant struct {
	name     string
	caseName string
	trial    *trial.Trial
}

// startTenants starts the jobs in a group, and returns their cases.
func (e *Experiment) startTenants(ctx context.Context, group *trial.Group, jobs ...*trial.Variant) ([]tenant, error) {
	var tenants []tenant

	for _, variant := range jobs {
		started, err := group.Start(ctx, variant, e.node.Stderr)
		if err != nil {
			return nil, err
		}

		for _, caseName := range variant.Workload.Cases {
			tenants = append(tenants, tenant{name: tenantName(variant, caseName), caseName: caseName, trial: started})
		}
	}

	return tenants, nil
}

// withGroup is [trial.Engine.WithGroup], with the warnings going to the result.
func (e *Experiment) withGroup(ctx context.Context, use func(*trial.Group) error) error {
	warnings, err := e.engine.WithGroup(ctx, use)
	e.warn(warnings...)

	return err
}
