package isolate

import (
	"context"
	"fmt"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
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

// planTenants makes a job of each of a role's workloads, and then of each of its programs.
func (e *Experiment) planTenants(
	ctx context.Context, r role, interposer interpose.Request, limits interpose.Limits,
) ([]*trial.Variant, error) {
	names := e.Request.Victims
	if r == neighbourRole {
		names = e.Request.Neighbours
	}

	request := e.jobRequest(r, interposer, limits)

	workloads, err := e.planWorkloads(ctx, names, request)
	if err != nil {
		return nil, err
	}

	programs, err := e.planPrograms(ctx, r, request)

	return append(workloads, programs...), err
}

// explainRefusal says why an interposer was asked for limits that the user may not have given.
func explainRefusal(variant *trial.Variant, err error) error {
	if interposerRefused := variant != nil && failure.IsUsage(err); interposerRefused {
		return fmt.Errorf("isolate always sets limits, so it needs an interposer that enforces them: %w", err)
	}

	return err
}

func tenantNames(jobs []*trial.Variant) []string {
	var names []string

	for _, variant := range jobs {
		if variant.Program != nil {
			names = append(names, variant.Header.Workload)

			continue
		}

		for _, caseName := range variant.Workload.Cases {
			names = append(names, tenantName(variant, caseName))
		}
	}

	return names
}

// tenant is a row or a column of the matrix: a workload's case (workloads.go), or a program (programs.go).
type tenant interface {
	name() string
	interposerLabel() string

	// measure times it as a victim. A workload runs for the duration, and checks its answer if told to.
	measure(ctx context.Context, duration time.Duration, verify bool) (timing, error)
	// starvationTime returns how long a measurement may take before it counts as starved.
	starvationTime(duration time.Duration, share float64, baseline, alone timing) time.Duration

	// startLoad sets it to work as a neighbour. Unless it fails, the caller must finish the load.
	startLoad(ctx context.Context) (load, error)
}

// load is a neighbour that keeps working while victims are measured.
type load interface {
	// pause makes it give way, soon. It is called from another goroutine, while no other method runs.
	pause()
	resume(ctx context.Context) error
	// checkRunning returns why it has stopped, if it has. A victim that was measured meanwhile ran partly alone.
	checkRunning(ctx context.Context) error
	finish(ctx context.Context) error
}

// startTenants starts the workloads' jobs in a group, and returns their cases and the programs.
func (e *Experiment) startTenants(ctx context.Context, group *trial.Group, jobs ...*trial.Variant) ([]tenant, error) {
	var tenants []tenant

	for _, variant := range jobs {
		if variant.Program != nil {
			tenants = append(tenants, programTenant{Experiment: e, group: group, variant: variant})

			continue
		}

		started, err := group.Start(ctx, variant, e.node.Stderr)
		if err != nil {
			return nil, err
		}

		for _, caseName := range variant.Workload.Cases {
			tenants = append(tenants, workloadTenant{caseName: caseName, trial: started})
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
