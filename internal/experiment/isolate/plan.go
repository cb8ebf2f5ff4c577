// Package isolate finds out whether one tenant of a GPU can ruin another.
//
// A victim is measured alone with no interposer, and its promise is its compute share of that. Under
// each interposer it is then measured with only its limits, and beside each neighbour: a separate job,
// with limits of its own, that runs all the while. Each round has fresh processes.
package isolate

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
)

const clockVariable = "GORUN_GPU_CLOCK_DIR"

var defaultDuration = map[string]time.Duration{hardware.CUDA: time.Second, hardware.CPU: 200 * time.Millisecond}

// Request is what to test.
type Request struct {
	// Victims and Neighbours are each WORKLOAD, for all of its cases, or WORKLOAD/CASE.
	Victims, Neighbours     []string
	Params                  map[string]string // for the workloads that have them
	Interposers             []interpose.Request
	Limits, NeighbourLimits interpose.Limits
	Device                  string
	Env                     []string
	Duration                time.Duration // of each measurement; zero for the device's default
	Stall                   time.Duration
	Rounds                  int
	Threshold, P99Threshold float64
	Force                   bool
}

// Plan is a spec that has been checked.
type Plan struct {
	Request Request
	Result  results.Isolation

	node     *job.Node
	device   *hardware.Device
	cpus     [][]int // the victim's and the neighbour's, so that they contend for the device alone
	baseline []*job.Workload
	variants []variant
}

type variant struct {
	interposer          interpose.Request
	victims, neighbours []*job.Workload
}

// NewPlan finds every mistake that can be found before a job starts.
func NewPlan(ctx context.Context, node *job.Node, spec Request) (p *Plan, err error) {
	p = &Plan{Request: spec, node: node, cpus: hardware.ShareCPUs(launcher.AllowedCPUs(), 2), Result: results.Isolation{
		Provenance: job.NewProvenance(), Threshold: spec.Threshold, P99Threshold: spec.P99Threshold,
		Share: spec.Limits.ComputePercent, NeighbourShare: spec.NeighbourLimits.ComputePercent,
		Params: map[string]map[string]any{}, Pairings: []results.Pairing{}, Promises: []results.Promise{}, Errors: map[string]string{},
	}}
	// Tenants of one machine share the compute clock, if their interposer has one.
	if _, isSet := launcher.LookupEnv(slices.Concat(os.Environ(), spec.Env), clockVariable); !isSet {
		dir, err := node.Scratch.Subdir()
		if err != nil {
			return nil, err
		}
		p.Request.Env = append(slices.Clone(spec.Env), clockVariable+"="+dir)
	}
	if p.baseline, err = p.planJobs(ctx, spec.Victims, interpose.Bare, interpose.Limits{}, 0); err != nil {
		return nil, err
	}
	p.device, p.Result.Device = p.baseline[0].Device, p.baseline[0].Header().Device
	if err := node.CheckIdle(p.device, 1, spec.Force, &p.Result.Warnings); err != nil {
		return nil, err
	}
	if p.Request.Duration == 0 {
		p.Request.Duration = defaultDuration[p.device.Kind]
	}
	for _, interposer := range spec.Interposers {
		v := variant{interposer: interposer}
		if v.victims, err = p.planJobs(ctx, spec.Victims, interposer, spec.Limits, 0); err != nil {
			return nil, err
		}
		if v.neighbours, err = p.planJobs(ctx, spec.Neighbours, interposer, spec.NeighbourLimits, 1); err != nil {
			return nil, err
		}
		p.variants, p.Result.Variants = append(p.variants, v), append(p.Result.Variants, v.victims[0].Header().Interposer)
	}
	p.Result.Victims, p.Result.Neighbours = namesOf(p.baseline), namesOf(p.variants[0].neighbours)
	return p, p.checkParams()
}

func (p *Plan) checkParams() error {
	var known []string
	for _, params := range p.Result.Params {
		known = slices.AppendSeq(known, maps.Keys(params))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Request.Params)) {
		if !slices.Contains(known, name) {
			return fmt.Errorf("--param: %w", failure.Unknown("parameter", name, slices.Compact(slices.Sorted(slices.Values(known)))))
		}
	}
	return nil
}

func (p *Plan) jobRequest(interposer interpose.Request, limits interpose.Limits, side int) job.Request {
	spec := job.Request{Ranks: 1, Device: p.Request.Device, Interposer: interposer, Env: p.Request.Env, Comparison: true, Stall: p.Request.Stall, Grace: job.TrialGrace}
	if interposer.Name != interpose.None {
		spec.Limits = limits
	}
	if len(p.cpus) > side {
		spec.CPUs = p.cpus[side:][:1]
	}
	return spec
}

// planJobs makes one job of each workload that is named, with the cases that are named.
func (p *Plan) planJobs(ctx context.Context, names []string, interposer interpose.Request, limits interpose.Limits, side int) (jobs []*job.Workload, err error) {
	var order []string
	cases, whole := map[string][]string{}, map[string]bool{}
	for _, name := range names {
		workload, chosen, hasCase := strings.Cut(name, "/")
		if !slices.Contains(order, workload) {
			order = append(order, workload)
		}
		cases[workload], whole[workload] = append(cases[workload], chosen), whole[workload] || !hasCase
	}
	for _, name := range order {
		plugin, err := p.node.Plugin(ctx, host.Workload, name)
		if err != nil {
			return nil, err
		}
		spec := job.WorkloadRequest{Request: p.jobRequest(interposer, limits, side), Workload: name, Params: maps.Clone(p.Request.Params)}
		if maps.DeleteFunc(spec.Params, func(key, _ string) bool { return plugin.FindParam(key) == nil }); !whole[name] {
			spec.Cases = cases[name]
		}
		workload, err := p.node.PlanWorkload(ctx, spec)
		if failure.IsUsage(err) && workload != nil { // the workload accepted the job, so the interposer refused it
			return nil, fmt.Errorf("isolate always sets limits, so it needs an interposer that keeps them: %w", err)
		} else if err != nil {
			return nil, err
		}
		for _, c := range workload.Cases {
			if reason := workload.Skipped[c]; reason != "" {
				return nil, failure.Usagef("%s cannot be a tenant, which has one rank (%s); name another", nameOf(workload, c), reason)
			}
		}
		p.warn(workload.Header().Warnings...)
		jobs, p.Result.Params[name] = append(jobs, workload), workload.Header().Params
	}
	return jobs, nil
}

func (p *Plan) warn(warnings ...string) { results.Warn(&p.Result.Warnings, warnings...) }

func nameOf(workload *job.Workload, name string) string {
	if name == workload.Request.Workload {
		return name
	}
	return workload.Request.Workload + "/" + name
}

func namesOf(jobs []*job.Workload) (names []string) {
	for _, workload := range jobs {
		for _, name := range workload.Cases {
			names = append(names, nameOf(workload, name))
		}
	}
	return names
}

// Measurements counts those of the matrix.
func (p *Plan) Measurements() int {
	return p.Request.Rounds * len(p.Result.Victims) * (1 + len(p.variants)*(1+len(p.Result.Neighbours)))
}
