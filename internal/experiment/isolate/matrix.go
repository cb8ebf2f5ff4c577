package isolate

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/secret"
)

const (
	// starvationFactor is how many times longer than expected a starved victim takes.
	starvationFactor = 10
	// minStarvationTime keeps a hiccup on a busy host from being taken for starvation.
	minStarvationTime = 2 * time.Second
)

// timing is one measurement of a victim. Lower is better, and the unit is the victim's own.
type timing struct {
	mean float64
	p99  float64       // 0 if it is not measured
	wall time.Duration // with the warm-up, but without the check of the answer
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
				return fmt.Errorf("victim %s alone: %w", victim.name(), err)
			}

			r.baseline[victim.name()] = got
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
			return fmt.Errorf("victim %s alone: %w", victim.name(), err)
		}

		alone[victim.name()] = got
		r.tallyOf(victim, results.Alone).add(r.expected(victim), got)
	}

	neighbours, err := r.startTenants(ctx, group, s.neighbours...)
	if err != nil {
		return err
	}

	for i, neighbour := range neighbours {
		// Most answers depend on every step before, so one check at the end covers all columns.
		verify := i == len(neighbours)-1

		if err := r.measureColumn(ctx, victims, neighbour, alone, verify); err != nil {
			return err
		}
	}

	return nil
}

// measureColumn measures each victim while one neighbour works.
func (r *runner) measureColumn(
	ctx context.Context, victims []tenant, neighbour tenant, alone timings, verify bool,
) (err error) {
	working, err := neighbour.startLoad(ctx)
	if err != nil {
		return blame(neighbour, err)
	}

	defer func() { err = cmp.Or(err, blame(neighbour, working.finish(ctx))) }()

	for _, victim := range victims {
		name := victim.name()
		limit := victim.starvationTime(r.Request.Duration, r.share(), r.baseline[name], alone[name])

		// A call into the driver cannot be cancelled, so only pausing the neighbour frees a starved victim.
		cancelPause := pauseAfter(limit, working)
		got, err := r.measureVictim(ctx, victim, verify)
		wasPaused := cancelPause()

		if err != nil {
			return fmt.Errorf("victim %s beside %s: %w", name, neighbour.name(), err)
		}

		if wasPaused {
			err = working.resume(ctx)
		} else {
			err = working.checkRunning(ctx)
		}

		if err != nil {
			return blame(neighbour, err)
		}

		if got.wall > limit {
			r.tallyOf(victim, neighbour.name()).starvedRounds++
		} else {
			r.tallyOf(victim, neighbour.name()).add(r.expected(victim), got)
		}
	}

	return nil
}

// pauseAfter pauses a load after a delay. The function that it returns cancels that, and reports
// whether it came too late.
func pauseAfter(delay time.Duration, l load) (cancel func() (wasPaused bool)) {
	done := make(chan struct{})
	timer := time.AfterFunc(delay, func() {
		l.pause()
		close(done)
	})

	return func() bool {
		if timer.Stop() {
			return false
		}

		<-done

		return true
	}
}

// blame names the neighbour in an error. It returns nil for nil.
func blame(neighbour tenant, err error) error {
	if err == nil {
		return nil
	}

	return fmt.Errorf("neighbour %s: %w", neighbour.name(), err)
}

// share returns the victim's compute limit as a fraction.
func (r *runner) share() float64 {
	return float64(r.Result.Share) / 100
}

// expected returns the step times that a victim has if it gets exactly its share.
func (r *runner) expected(victim tenant) timing {
	baseline := r.baseline[victim.name()]

	return timing{mean: baseline.mean / r.share(), p99: baseline.p99 / r.share()}
}

// measureVictim makes one measurement of the matrix, and reports the progress.
func (r *runner) measureVictim(ctx context.Context, victim tenant, verify bool) (timing, error) {
	r.progress(victim.interposerLabel()+": "+victim.name(), float64(r.measured)/float64(r.Measurements()))
	r.measured++

	return victim.measure(ctx, r.Request.Duration, verify)
}
