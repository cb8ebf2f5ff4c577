// Package isolate tests whether one tenant of a GPU can harm another.
//
// A victim is first measured alone, with no interposer. Its expected share is its compute limit's
// percentage of that throughput. Under each interposer it is then measured with only its limits,
// and beside each neighbour: a separate job, with limits of its own, that runs all the while. Each is
// a workload's case or a program (tenants.go). The result is a matrix of victims and neighbours for
// each interposer (matrix.go). Each interposer's limits are also checked directly (limits.go).
package isolate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/internal/analyze/compare"
	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/units"
)

const (
	// MaxRounds is the most rounds that a request may have.
	MaxRounds = 1000

	defaultTenant    = "stress"
	defaultShare     = 50
	clockDirVariable = "GORUN_GPU_CLOCK_DIR"
)

// defaultDuration is the length of one measurement, by kind of device.
var defaultDuration = map[string]time.Duration{
	hardware.CUDA: time.Second,
	hardware.CPU:  200 * time.Millisecond,
}

// Request is what the user asked to test.
type Request struct {
	// Victims and Neighbours are each WORKLOAD, for all of its cases, or WORKLOAD/CASE. The default is
	// stress, unless Programs has some.
	Victims    []string
	Neighbours []string
	Programs   Programs
	// Params apply to the workloads that have them.
	Params      map[string]string
	Interposers []interpose.Request

	// Limits are the victim's. By default it has half of the compute, and a neighbour has the rest and
	// the same memory limit. If the victim has the higher priority, neither has a compute limit by default.
	Limits          interpose.Limits
	NeighbourLimits interpose.Limits

	Device   string
	Env      []string
	Duration time.Duration // of each measurement; 0 for the device's default
	Stall    time.Duration
	Rounds   int
	Seed     int // 0 for a random one

	// A pairing fails if it achieves less than these fractions of its expected throughput or p99.
	Threshold    float64
	P99Threshold float64

	// Force runs the test even if other processes are on the GPU.
	Force bool
}

// Experiment is an isolation test that has been checked and is ready to run.
type Experiment struct {
	// Request has its defaults filled in.
	Request Request
	// Result grows as the test runs.
	Result results.Isolation

	node   *job.Node
	engine *trial.Engine
	device *hardware.Device
	cpus   [][]int // by role, so that the tenants compete for the device alone

	bareVictims []*trial.Variant // with no interposer: the baseline
	subjects    []subject
}

// subject is an interposer under test, with its tenants. Each workload is one job.
type subject struct {
	interposer interpose.Request
	victims    []*trial.Variant
	neighbours []*trial.Variant
}

// New checks the request, and reports every mistake that can be found before a job starts.
func New(ctx context.Context, node *job.Node, request Request) (*Experiment, error) {
	if err := request.setDefaults(node); err != nil {
		return nil, err
	}

	e := &Experiment{
		Request: request,
		Result:  newResult(request),
		node:    node,
		engine:  trial.NewEngine(node, trial.SingleNode()),
		cpus:    hardware.ShareCPUs(launcher.AllowedCPUs(), roleCount),
	}

	if err := e.planBaseline(ctx); err != nil {
		return nil, err
	}

	for _, interposer := range request.Interposers {
		if err := e.planSubject(ctx, interposer); err != nil {
			return nil, err
		}
	}

	e.Result.Victims = tenantNames(e.bareVictims)
	e.Result.Neighbours = tenantNames(e.subjects[0].neighbours)

	return e, e.checkParamsAreKnown()
}

func (r *Request) setDefaults(node *job.Node) error {
	if err := r.Programs.check(); err != nil {
		return err
	}

	if len(r.Victims)+len(r.Programs.Victims) == 0 {
		r.Victims = []string{defaultTenant}
	}

	if len(r.Neighbours)+len(r.Programs.Neighbours) == 0 {
		r.Neighbours = []string{defaultTenant}
	}

	r.NeighbourLimits.Memory = cmp.Or(r.NeighbourLimits.Memory, r.Limits.Memory)

	if err := r.setShares(); err != nil {
		return err
	}

	// Tenants of one machine share the compute clock, if their interposer has one.
	if _, isSet := launcher.LookupEnv(slices.Concat(os.Environ(), r.Env), clockDirVariable); isSet {
		return nil
	}

	dir, err := node.Scratch.Subdir()
	if err != nil {
		return err
	}

	r.Env = append(slices.Clone(r.Env), clockDirVariable+"="+dir)

	return nil
}

// setShares divides the GPU. A victim of a higher priority needs no share: it expects the whole GPU.
func (r *Request) setShares() error {
	victim, neighbour := &r.Limits, &r.NeighbourLimits
	if victim.ComputePercent == 0 && victim.Outranks(*neighbour) {
		return nil
	}

	victim.ComputePercent = cmp.Or(victim.ComputePercent, defaultShare)
	neighbour.ComputePercent = cmp.Or(neighbour.ComputePercent, 100-victim.ComputePercent)

	if neighbour.ComputePercent == 0 && !victim.Outranks(*neighbour) {
		return failure.Usagef("--gpu-compute 100 leaves the neighbour nothing; lower it, or give --neighbour-compute")
	}

	return nil
}

func newResult(request Request) results.Isolation {
	return results.Isolation{
		Provenance:       job.NewProvenance(),
		Seed:             trial.SeedOrRandom(request.Seed),
		Threshold:        request.Threshold,
		P99Threshold:     request.P99Threshold,
		Share:            cmp.Or(request.Limits.ComputePercent, 100),
		NeighbourShare:   cmp.Or(request.NeighbourLimits.ComputePercent, 100),
		VictimSharing:    request.Limits.Sharing,
		NeighbourSharing: request.NeighbourLimits.Sharing,
		Programs:         request.Programs.describe(slices.Concat(request.Victims, request.Neighbours)),
		Params:           map[string]map[string]any{},
		Pairings:         []results.Pairing{},
		Promises:         []results.Promise{},
		Errors:           map[string]string{},
	}
}

// planBaseline plans the victims with no interposer, which also settles the device.
func (e *Experiment) planBaseline(ctx context.Context) error {
	baseline, err := e.planTenants(ctx, victimRole, interpose.Bare, interpose.Limits{})
	if err != nil {
		return err
	}

	e.bareVictims = baseline
	e.device = baseline[0].Device
	e.Result.Device = baseline[0].Header.Device
	e.Request.Duration = cmp.Or(e.Request.Duration, defaultDuration[e.device.Kind])

	return e.node.CheckIdle(e.device, 1, e.Request.Force, &e.Result.Warnings)
}

func (e *Experiment) planSubject(ctx context.Context, interposer interpose.Request) error {
	victims, err := e.planTenants(ctx, victimRole, interposer, e.Request.Limits)
	if err != nil {
		return err
	}

	neighbours, err := e.planTenants(ctx, neighbourRole, interposer, e.Request.NeighbourLimits)
	if err != nil {
		return err
	}

	e.subjects = append(e.subjects, subject{interposer: interposer, victims: victims, neighbours: neighbours})
	e.Result.Variants = append(e.Result.Variants, victims[0].Header.Interposer)

	return nil
}

// checkParamsAreKnown refuses a --param that none of the workloads has.
func (e *Experiment) checkParamsAreKnown() error {
	var known []string
	for _, params := range e.Result.Params {
		known = slices.AppendSeq(known, maps.Keys(params))
	}

	slices.Sort(known)
	known = slices.Compact(known)

	for _, name := range slices.Sorted(maps.Keys(e.Request.Params)) {
		if !slices.Contains(known, name) {
			return fmt.Errorf("--param: %w", suggest.Unknown("parameter", name, known))
		}
	}

	return nil
}

func (e *Experiment) warn(warnings ...string) {
	results.Warn(&e.Result.Warnings, warnings...)
}

// Measurements returns how many measurements the matrices need.
func (e *Experiment) Measurements() int {
	columns := 1 + len(e.Result.Neighbours)  // alone, and beside each neighbour
	perVictim := 1 + len(e.subjects)*columns // the baseline, and a row of each matrix

	return e.Request.Rounds * len(e.Result.Victims) * perVictim
}

// Verdict returns an error if a pairing, a limit check or an interposer's jobs failed, or if a
// program was not seen to use the GPU.
func (e *Experiment) Verdict() error {
	pairings, limitChecks, interposers := e.Result.Failures()
	if pairings+limitChecks+interposers == 0 {
		return compare.CheckUsedCUDA(&e.Result)
	}

	return failure.Errorf(failure.Other, "isolation failed: %s below the threshold, %s failed, %s whose jobs failed",
		units.Count(pairings, "pairing"),
		units.Count(limitChecks, "limit check"),
		units.Count(interposers, "interposer"))
}
