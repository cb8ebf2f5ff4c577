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
	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/secret"
	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/internal/measure/stats/inference"
	"github.com/gorun/gorun/plugins/host"
)

const (
	turnsPerTrial = 8
	// maxFailures is how many failed trials the result lists.
	maxFailures = 10
	// minRate stands in for a rate of 0, which has no logarithm.
	minRate = 1e-100
)

var (
	// errRefused marks a point that the workload refuses or skips. That is not a failure.
	errRefused = errors.New("the workload refuses the point")
	// errAtDefaults marks a failure to measure the rate that a collapse is compared with.
	errAtDefaults = errors.New("at the defaults")
)

// scorer scores points by running them in fresh processes.
type scorer struct {
	*Experiment
	engine *trial.Engine
	random *rand.Rand

	scored       int                // trials that gave a score
	defaultRates map[string]float64 // the watched metric at the default parameters, by case
}

func newScorer(e *Experiment) *scorer {
	return &scorer{
		Experiment:   e,
		engine:       trial.NewEngine(e.node, trial.SingleNode()),
		random:       rand.New(rand.NewPCG(e.Result.Seed, 1)),
		defaultRates: map[string]float64{},
	}
}

// score returns the logarithm of the slowdown at a point. It is a [Search.Measure].
func (s *scorer) score(ctx context.Context, point Point) (float64, error) {
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}

	s.Result.Trials++

	measure := s.overhead
	if s.Request.Collapse != "" {
		measure = s.collapse
	}

	score, err := measure(ctx, s.jobAt(point))

	switch {
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case errors.Is(err, errAtDefaults) && failure.IsUsage(err):
		return 0, err
	case errors.Is(err, errRefused):
		return 0, ErrNoScore
	case err != nil:
		s.recordFailure(point, err)

		return 0, ErrNoScore
	}

	s.scored++
	s.node.Log.Debug("trial", "ratio", math.Exp(score), "command", s.commandAt(point))

	return score, nil
}

func (s *scorer) recordFailure(point Point, err error) {
	if len(s.Result.Failures) < maxFailures {
		failed := results.FailedTrial{Error: secret.Redact("", err.Error()), Command: s.commandAt(point)}
		s.Result.Failures = append(s.Result.Failures, failed)
	}
}

// overhead scores a job against the same job with no interposer. A workload may split the point's
// case into several, and then the worst counts.
func (s *scorer) overhead(ctx context.Context, request job.WorkloadRequest) (float64, error) {
	bare := request
	bare.Request = trial.Under(request.Request, interpose.Bare, interpose.Limits{})

	trials, err := s.runRound(ctx, request, bare)
	if err != nil {
		return 0, err
	}

	interposed, baseline := trials[0], trials[1]
	worst := math.Inf(-1)

	for name, turns := range interposed.Values {
		worst = max(worst, inference.PairedLogRatio(turns, baseline.Values[name]))
	}

	return worst, nil
}

// collapse scores the watched rate against its value at the default parameters, in the same case.
func (s *scorer) collapse(ctx context.Context, request job.WorkloadRequest) (float64, error) {
	atDefaults, err := s.defaultRate(ctx, request.Cases[0])
	if err != nil {
		return 0, fmt.Errorf("%w: %w", errAtDefaults, err)
	}

	rate, err := s.rate(ctx, request)
	if err != nil {
		return 0, err
	}

	return math.Log(atDefaults / rate), nil
}

// defaultRate returns a case's rate at the default parameters, and measures it on first use.
func (s *scorer) defaultRate(ctx context.Context, caseName string) (float64, error) {
	if rate, isKnown := s.defaultRates[caseName]; isKnown {
		return rate, nil
	}

	request := s.Request.Job
	request.Cases = []string{caseName}

	var rates []float64

	for range repeats {
		rate, err := s.rate(ctx, request)
		if err != nil {
			return 0, err
		}

		rates = append(rates, rate)
	}

	s.defaultRates[caseName] = stats.Median(rates)

	return s.defaultRates[caseName], nil
}

// rate measures the watched metric. A workload may split the point's case into several, and then
// the best counts.
func (s *scorer) rate(ctx context.Context, request job.WorkloadRequest) (float64, error) {
	trials, err := s.runRound(ctx, request)
	if err != nil {
		return 0, err
	}

	best := minRate

	for _, measured := range trials[0].Result.Cases {
		if measured.Skipped != "" {
			continue
		}

		metric, hasMetric := measured.Metrics[s.Request.Collapse]
		if !hasMetric {
			unknown := suggest.Unknown("metric", s.Request.Collapse, slices.Sorted(maps.Keys(measured.Metrics)))

			return 0, fmt.Errorf("--collapse: case %s: %w", measured.Name, unknown)
		}

		best = max(best, metric.Median)
	}

	return best, nil
}

// runRound runs one trial of each job, and fails if any of them does. Only the first job's answer is checked.
func (s *scorer) runRound(ctx context.Context, requests ...job.WorkloadRequest) ([]*trial.Trial, error) {
	tooSlow := fmt.Errorf("it ran for more than the --trial-timeout of %s", s.Request.TrialTimeout)

	ctx, cancel := context.WithTimeoutCause(ctx, s.Request.TrialTimeout, tooSlow)
	defer cancel()

	var trials []*trial.Trial

	for _, request := range requests {
		variant, err := s.plan(ctx, request)
		if err != nil {
			return nil, err
		}

		trials = append(trials, trial.New(variant, io.Discard)) // a failure's last lines are in its error
	}

	err := s.engine.RunRound(ctx, trial.Round{
		Trials:     trials,
		Random:     s.random,
		Turn:       s.Request.Duration / turnsPerTrial,
		Unverified: trials[1:],
	})

	for _, t := range trials {
		s.warn(t.Result.Warnings...)
		err = cmp.Or(err, t.Err)
	}

	return trials, err
}

// plan checks the job at a point.
func (s *scorer) plan(ctx context.Context, request job.WorkloadRequest) (*trial.Variant, error) {
	variant, err := trial.PlanWorkload(ctx, s.node, request)
	if failure.IsUsage(err) {
		return nil, errRefused
	}

	if err != nil {
		// The plugin may have crashed at this point, so the next point gets a fresh one.
		return nil, cmp.Or(err, s.node.ClosePlugins(host.Workload))
	}

	if len(variant.Workload.Runnable()) == 0 {
		return nil, errRefused
	}

	variant.Goal = harness.Goal{Duration: s.Request.Duration}

	return variant, nil
}
