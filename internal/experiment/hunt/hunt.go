// Package hunt searches a workload's parameters for anomalies: settings at which an interposer
// costs far more than usual, or at which a rate collapses.
//
// Each parameter is a dimension of a space (space.go). A point's score is the logarithm of its
// slowdown, measured in a trial (score.go). Simulated annealing climbs towards higher scores
// (search.go). A point over the threshold is confirmed by repeating it, and minimised by varying
// one parameter at a time (minimise.go). Its region is skipped from then on (anomaly.go).
package hunt

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/units"
)

const (
	// MaxTrials is the largest budget of trials.
	MaxTrials = 100_000

	// minTrialsPerDimension is the fewest with which finding nothing means anything.
	minTrialsPerDimension = 3

	searchMoreAdvice = "raise --budget, or narrow a --range"
)

// defaultDuration is how long a trial measures, by kind of device.
var defaultDuration = map[string]time.Duration{
	hardware.CUDA: 100 * time.Millisecond,
	hardware.CPU:  30 * time.Millisecond,
}

// Request is what the user asked to hunt for.
type Request struct {
	// Job is the workload under the interposer. Its parameters stay fixed, and its cases are searched.
	Job job.WorkloadRequest
	// Ranges holds LOW:HIGH, by parameter.
	Ranges map[string]string
	// Collapse names a metric to watch in place of the overhead.
	Collapse string
	// Threshold is the least slowdown that counts, as a ratio.
	Threshold float64

	Budget time.Duration
	// Trials, if not 0, is a second budget, which does not depend on the machine's speed.
	Trials int

	Duration     time.Duration // of a trial's measurement; 0 for the device's default
	TrialTimeout time.Duration
	Seed         int // 0 for a random one

	// Force hunts even if other processes are on the GPU.
	Force bool
}

// Experiment is a hunt that has been checked and is ready to run.
type Experiment struct {
	// Request has its defaults filled in.
	Request Request
	// Result grows as the hunt runs.
	Result results.Hunt

	node  *job.Node
	space []Dimension // the first is the case
}

// New finds the parameters to search, and reports every mistake that can be found before a trial.
func New(ctx context.Context, node *job.Node, request Request) (*Experiment, error) {
	asked := request.Job.Request
	if asked.Interposer.Name == interpose.None && request.Collapse == "" {
		return nil, failure.Usagef(
			"none has no overhead; name another --interposer, or a metric to watch with --collapse")
	}

	request.Job.Request = trial.Under(asked, asked.Interposer, asked.Limits)
	request.Job.Limits = asked.Limits // so that a limit under "none" is refused, not dropped
	request.Job.CPUs = hardware.ShareCPUs(launcher.AllowedCPUs(), asked.Ranks)
	request.Job.Stall = request.TrialTimeout // so that the limit which the user can raise comes first

	atDefaults, err := trial.PlanWorkload(ctx, node, request.Job)
	if err != nil {
		return nil, err
	}

	header := atDefaults.Header
	if header.Interposer.InterceptsNothing() {
		return nil, fmt.Errorf("a hunt would be invalid: %s", strings.Join(header.Warnings, "; "))
	}

	request.Duration = cmp.Or(request.Duration, defaultDuration[atDefaults.Device.Kind])
	e := &Experiment{Request: request, Result: newResult(request, header), node: node}

	if err := e.findSpace(ctx, atDefaults); err != nil {
		return nil, err
	}

	return e, node.CheckIdle(atDefaults.Device, asked.Ranks, request.Force, &e.Result.Warnings)
}

func newResult(request Request, header results.Result) results.Hunt {
	result := results.Hunt{
		Provenance: job.NewProvenance(),
		Workload:   request.Job.Workload,
		Interposer: header.Interposer,
		Collapse:   request.Collapse,
		Threshold:  request.Threshold,
		Seed:       trial.SeedOrRandom(request.Seed),
		Findings:   []results.Finding{},
		Failures:   []results.FailedTrial{},
	}
	result.Device = header.Device
	result.Warnings = header.Warnings

	return result
}

// findSpace makes a dimension of the cases, and one of each parameter that can vary and is not fixed.
func (e *Experiment) findSpace(ctx context.Context, atDefaults *trial.Variant) error {
	plugin, err := e.node.Plugin(ctx, host.Workload, e.Request.Job.Workload)
	if err != nil {
		return err
	}

	cases, err := e.searchedCases(plugin, atDefaults.Workload)
	if err != nil {
		return err
	}

	e.space = []Dimension{{Name: CaseDimension, Values: cases}}

	var known []string

	for _, param := range plugin.Description.GetParams() {
		name := param.GetName()
		known = append(known, name)

		_, isFixed := e.Request.Job.Params[name]
		userRange := e.Request.Ranges[name]

		if isFixed && userRange != "" {
			return failure.Usagef("%s has both a --param and a --range; give one", name)
		}

		dimension, err := dimensionOf(param, atDefaults.Header.Params[name], userRange)
		if err != nil {
			return err
		}

		canVary := len(dimension.Values) > 1 || userRange != ""
		if canVary && !isFixed {
			e.space = append(e.space, dimension)
			e.Result.Searched = append(e.Result.Searched, name)
		}
	}

	for _, name := range slices.Sorted(maps.Keys(e.Request.Ranges)) {
		if !slices.Contains(known, name) {
			return fmt.Errorf("--range: %w", suggest.Unknown("parameter", name, known))
		}
	}

	if len(e.Result.Searched) == 0 {
		return failure.Usagef("%s has no parameter left to search; give one a --range KEY=LOW:HIGH", plugin.Plugin)
	}

	return nil
}

// searchedCases returns the cases that the user asked for, without those that the workload skips.
func (e *Experiment) searchedCases(plugin *host.Client, atDefaults *job.Workload) ([]string, error) {
	asked := e.Request.Job.Cases

	var cases []string

	for _, name := range plugin.Description.GetCases() {
		isAsked := len(asked) == 0 || slices.Contains(asked, name)
		if isAsked && atDefaults.Skipped[name] == "" {
			cases = append(cases, name)
		}
	}

	if len(cases) == 0 {
		reason := atDefaults.Skipped[atDefaults.Cases[0]]

		return nil, failure.Usagef("%s has nothing to measure: %s", plugin.Plugin, reason)
	}

	return cases, nil
}

// Run hunts until the budget is spent. After an error, the result holds what was found before it.
func (e *Experiment) Run(ctx context.Context, progress func(label string, done float64)) error {
	began := time.Now()

	ctx, cancel := context.WithTimeoutCause(ctx, e.Request.Budget, ErrBudgetSpent)
	defer cancel()

	scorer := newScorer(e)
	search := &Search{
		Space:     e.space,
		Threshold: math.Log(e.Request.Threshold),
		Random:    rand.New(rand.NewPCG(e.Result.Seed, 0)),
	}
	search.Measure = func(point Point) (float64, error) {
		if e.Request.Trials != 0 && e.Result.Trials == e.Request.Trials {
			return 0, ErrBudgetSpent
		}

		label := fmt.Sprintf("trial %d, %d found", e.Result.Trials+1, len(search.Anomalies))
		progress(label, float64(time.Since(began))/float64(e.Request.Budget))

		return scorer.score(ctx, point)
	}

	err := search.Run()
	e.addFindings(search.Anomalies)

	if err != nil || len(search.Anomalies) > 0 {
		return err
	}

	return e.checkCoverage(scorer.scored)
}

// checkCoverage is for a hunt that found nothing. It warns if too few trials gave a score for that
// to mean much, and fails if none did.
func (e *Experiment) checkCoverage(scored int) error {
	if scored >= len(e.space)*minTrialsPerDimension {
		return nil
	}

	if scored > 0 {
		e.warn(fmt.Sprintf("only %s gave a figure, too few to cover the parameters; %s",
			units.Count(scored, "trial"), searchMoreAdvice))

		return nil
	}

	e.warn("nothing was measured")

	advice := searchMoreAdvice
	if len(e.Result.Failures) > 0 {
		advice = "see the trials that failed"
	}

	return failure.Errorf(failure.Undecided, "no trial gave a figure; %s", advice)
}

func (e *Experiment) warn(warnings ...string) {
	results.Warn(&e.Result.Warnings, warnings...)
}

// jobAt returns the job at a point of the space.
func (e *Experiment) jobAt(point Point) job.WorkloadRequest {
	request := e.Request.Job
	request.Params = map[string]string{}
	maps.Copy(request.Params, e.Request.Job.Params)

	for i, dimension := range e.space {
		value := dimension.Values[point[i]]

		if dimension.Name == CaseDimension {
			request.Cases = []string{value}
		} else {
			request.Params[dimension.Name] = value
		}
	}

	return request
}
