package isolate

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/secret"
)

const (
	// starvationFactor is how many times longer than expected a starved victim takes.
	starvationFactor = 10
	// minStarvationTime keeps a hiccup on a busy host from being taken for starvation.
	minStarvationTime = 2 * time.Second
	// minStepMS keeps the ratios of step times finite.
	minStepMS = 1e-6
)

// timing is one measurement of a victim.
type timing struct {
	meanMS float64
	p99MS  float64
	wall   time.Duration // with the warm-up, but without the check of the answer
}

// timings holds a measurement of each victim, by name.
type timings map[string]timing

// runner holds the state of a test while it runs.
type runner struct {
	*Experiment
	progress func(label string, done float64)
	measured int
	tallies  map[cell]*tally
	baseline timings // of the current round
}

// Run checks the limits and fills the matrices. It calls save whenever the result has grown.
//
// An interposer's failure goes in the result, and the others go on. The returned error is for what
// stops them all.
func (e *Experiment) Run(ctx context.Context, progress func(label string, done float64), save func() error) error {
	r := &runner{Experiment: e, progress: progress, tallies: map[cell]*tally{}}

	if err := r.checkLimits(ctx); err != nil {
		return err
	}

	random := rand.New(rand.NewPCG(e.Result.Seed, 0))

	for range e.Request.Rounds {
		if err := r.runRound(ctx, random, save); err != nil {
			return err
		}

		e.Result.Rounds++
	}

	return save()
}

// runRound measures the baseline, and then each interposer that has not failed, in a shuffled order.
func (r *runner) runRound(ctx context.Context, random *rand.Rand, save func() error) error {
	if err := r.measureBaseline(ctx); err != nil {
		return err
	}

	for _, s := range trial.Shuffled(random, r.subjects) {
		label := s.interposer.Label
		if r.Result.Errors[label] != "" {
			continue
		}

		err := r.withGroup(ctx, func(group *trial.Group) error { return r.measureSubject(ctx, group, s) })
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}

		if err != nil {
			r.Result.Errors[label] = secret.Redact("", err.Error())
		}

		r.Result.Pairings = r.pairings()

		if err := save(); err != nil {
			return err
		}
	}

	return nil
}

func (r *runner) measureBaseline(ctx context.Context) error {
	r.baseline = timings{}

	return r.withGroup(ctx, func(group *trial.Group) error {
		victims, err := r.startTenants(ctx, group, r.bareVictims...)
		if err != nil {
			return err
		}

		for _, victim := range victims {
			got, err := r.measureVictim(ctx, victim, true)
			if err != nil {
				return fmt.Errorf("victim %s alone: %w", victim.name, err)
			}

			r.baseline[victim.name] = got
		}

		return nil
	})
}

// measureSubject adds a round to one interposer's matrix, a column at a time.
func (r *runner) measureSubject(ctx context.Context, group *trial.Group, s subject) error {
	victims, err := r.startTenants(ctx, group, s.victims...)
	if err != nil {
		return err
	}

	alone := timings{}

	for _, victim := range victims {
		got, err := r.measureVictim(ctx, victim, false)
		if err != nil {
			return fmt.Errorf("victim %s alone: %w", victim.name, err)
		}

		alone[victim.name] = got
		r.tallyOf(victim, results.Alone).add(r.expected(victim), got)
	}

	neighbours, err := r.startTenants(ctx, group, s.neighbours...)
	if err != nil {
		return err
	}

	for i, neighbour := range neighbours {
		// Most answers depend on every step before, so one check at the end covers all columns.
		verify := i == len(neighbours)-1

		err := whileRunning(ctx, neighbour, func(load *backgroundLoad) error {
			for _, victim := range victims {
				if err := r.measureBeside(ctx, victim, load, alone[victim.name], verify); err != nil {
					return err
				}
			}

			return nil
		})
		if err != nil {
			return err
		}
	}

	return nil
}

// measureBeside adds a round to the cell of one victim beside one neighbour.
func (r *runner) measureBeside(
	ctx context.Context, victim tenant, load *backgroundLoad, alone timing, verify bool,
) error {
	limit := starvationTime(r.Request.Duration, r.share(), r.baseline[victim.name].meanMS, alone.meanMS)

	// A call into the driver cannot be cancelled, so only pausing the neighbour frees a starved victim.
	pauseTimer := time.AfterFunc(limit, load.pause)
	got, err := r.measureVictim(ctx, victim, verify)
	wasPaused := !pauseTimer.Stop()

	if err != nil {
		return fmt.Errorf("victim %s beside %s: %w", victim.name, load.name, err)
	}

	if wasPaused {
		err = load.resume(ctx)
	} else {
		err = load.checkRunning(ctx)
	}

	if err != nil {
		return err
	}

	if got.wall > limit {
		r.tallyOf(victim, load.name).starvedRounds++
	} else {
		r.tallyOf(victim, load.name).add(r.expected(victim), got)
	}

	return nil
}

// starvationTime returns how long a measurement may take before its victim counts as starved.
//
// Batches are sized by earlier steps. So at its expected pace a victim needs at most the duration
// divided by its share or, if its steps are long, the time of the fewest steps that are measured.
func starvationTime(duration time.Duration, share, baselineMS, aloneMS float64) time.Duration {
	const fewestSteps = 1 + harness.MinSteps // with one step of warm-up

	stepNS := max(baselineMS/share, aloneMS) * float64(time.Millisecond)
	expectedNS := max(float64(duration)/share, fewestSteps*stepNS)
	limitNS := min(starvationFactor*expectedNS, math.MaxInt64/2) // so that it fits in a Duration

	return max(minStarvationTime, time.Duration(limitNS))
}

// share returns the victim's compute limit as a fraction.
func (r *runner) share() float64 {
	return float64(r.Result.Share) / 100
}

// expected returns the step times that a victim has if it gets exactly its share.
func (r *runner) expected(victim tenant) timing {
	baseline := r.baseline[victim.name]

	return timing{meanMS: baseline.meanMS / r.share(), p99MS: baseline.p99MS / r.share()}
}

// measureVictim makes one measurement of the matrix, and reports the progress.
func (r *runner) measureVictim(ctx context.Context, victim tenant, verify bool) (timing, error) {
	r.progress(victim.interposerLabel()+": "+victim.name, float64(r.measured)/float64(r.Measurements()))
	r.measured++

	return victim.measure(ctx, r.Request.Duration, verify)
}

func (t tenant) interposerLabel() string {
	return t.trial.Request.Interposer.Label
}

// measure times the tenant's case, without a break.
func (t tenant) measure(ctx context.Context, duration time.Duration, verify bool) (timing, error) {
	began := time.Now()

	measurement, err := t.trial.Run.Begin(ctx, t.caseName, harness.Goal{Duration: duration})
	if err != nil {
		return timing{}, err
	}

	if err := measurement.Complete(ctx, func(float64) {}); err != nil {
		return timing{}, err
	}

	wall := time.Since(began)

	measured, err := t.trial.Run.Finish(ctx, measurement, verify)
	if err != nil {
		return timing{}, err
	}

	return timing{
		meanMS: max(measured.MSPerStep.Mean, minStepMS),
		p99MS:  max(measured.MSPerStep.P99, minStepMS),
		wall:   wall,
	}, nil
}
