package isolate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
)

const (
	// starvation is how many times longer than its promise allows a starved victim takes.
	starvation = 10
	// leastPatience keeps a busy host's hiccup from passing for starvation.
	leastPatience = 2 * time.Second
)

// timing is one measurement's step times.
type timing struct {
	stats.Summary
	wall time.Duration // with the warm-up, but not the check of the answer
}

// timings holds each victim's, by name.
type timings map[string]timing

// cell is a place in one interposer's matrix.
type cell struct{ interposer, victim, neighbour string }

// runner carries out a plan.
type runner struct {
	*Plan
	progress func(label string, done float64)
	done     int
	// The logarithms of what each round kept.
	throughput, p99 map[cell][]float64
	starved         map[cell]int // rounds
}

// Run checks the promises and fills the matrix. It calls save whenever the result has grown. An
// interposer's failure goes in the result; the error is for what stops them all.
func (p *Plan) Run(ctx context.Context, progress func(label string, done float64), save func() error) error {
	r := &runner{Plan: p, progress: progress, throughput: map[cell][]float64{}, p99: map[cell][]float64{}, starved: map[cell]int{}}
	if err := r.checkPromises(ctx); err != nil {
		return err
	}
	for round := range p.Request.Rounds {
		var baseline timings
		err := r.withJobs(ctx, p.baseline, func(runs []*job.Run) (err error) {
			baseline, err = r.measureAlone(ctx, p.baseline, runs, true)
			return err
		})
		if err != nil {
			return err
		}
		for i := range p.variants {
			v := p.variants[(i+round)%len(p.variants)] // so that none always meets the warmest GPU
			if p.Result.Errors[v.interposer.Label] != "" {
				continue
			} else if err := r.runVariant(ctx, v, baseline); ctx.Err() != nil {
				return context.Cause(ctx)
			} else if err != nil {
				p.Result.Errors[v.interposer.Label] = err.Error()
			}
			r.summarise()
			if err := save(); err != nil {
				return err
			}
		}
		p.Result.Rounds++
	}
	return save()
}

// withJobs starts the jobs one at a time, as HAMi needs, and ends them after use.
func (r *runner) withJobs(ctx context.Context, jobs []*job.Workload, use func([]*job.Run) error) (err error) {
	var runs []*job.Run
	defer func() { err = cmp.Or(err, job.CloseAll(ctx, runs, &r.Result.Warnings)) }()
	for _, workload := range jobs {
		run, err := workload.Start(ctx, r.node.Stderr)
		if err != nil {
			return err
		}
		runs = append(runs, run)
	}
	return use(runs)
}

func (r *runner) runVariant(ctx context.Context, v variant, baseline timings) error {
	return r.withJobs(ctx, v.victims, func(victims []*job.Run) error {
		alone, err := r.measureAlone(ctx, v.victims, victims, false)
		for victim, got := range alone {
			r.record(cell{v.interposer.Label, victim, results.Alone}, baseline[victim], got)
		}
		if err != nil {
			return err
		}
		column := func(n *neighbour) error {
			return r.eachVictim(v.victims, victims, func(run *job.Run, name, victim string) error {
				return r.measureBeside(ctx, n, run, name, cell{v.interposer.Label, victim, n.name}, baseline[victim], alone[victim])
			})
		}
		return r.withJobs(ctx, v.neighbours, func(neighbours []*job.Run) error {
			for i, workload := range v.neighbours {
				for _, name := range workload.Cases {
					if err := during(ctx, neighbours[i], name, nameOf(workload, name), column); err != nil {
						return err
					}
				}
			}
			return nil
		})
	})
}

// measureBeside adds a round to one cell.
func (r *runner) measureBeside(ctx context.Context, n *neighbour, run *job.Run, name string, at cell, baseline, alone timing) error {
	// The answers are checked after the last neighbour; most depend on every step before.
	verify := n.name == r.Result.Neighbours[len(r.Result.Neighbours)-1]
	patience := patienceFor(r.Request.Duration, r.share(), baseline.Mean, alone.Mean)
	// A call into the driver cannot be cancelled, so only the neighbour's pause frees a starved victim.
	yield := time.AfterFunc(patience, n.pause)
	got, err := measure(ctx, run, name, r.Request.Duration, verify)
	yielded := !yield.Stop()
	if err != nil {
		return fmt.Errorf("victim %s beside %s: %w", at.victim, n.name, err)
	}
	if yielded {
		err = n.resume(ctx)
	} else {
		err = n.checkRunning(ctx)
	}
	if err != nil {
		return err
	}
	if got.wall > patience {
		r.starved[at]++
	} else {
		r.record(at, baseline, got)
	}
	return nil
}

// patienceFor returns how long a measurement may take before its victim counts as starved. Batches are
// sized by earlier steps, so at its promised pace a victim needs at most the duration over its share,
// or else the time of the fewest steps.
func patienceFor(duration time.Duration, share, baselineMS, aloneMS float64) time.Duration {
	fewestSteps := (1 + harness.MinSteps) * max(baselineMS/share, aloneMS) * float64(time.Millisecond)
	return max(leastPatience, time.Duration(min(starvation*max(float64(duration)/share, fewestSteps), math.MaxInt64/2)))
}

func (r *runner) share() float64 { return float64(r.Result.Share) / 100 }

func (r *runner) record(at cell, baseline, got timing) {
	r.throughput[at] = append(r.throughput[at], math.Log(baseline.Mean/r.share()/got.Mean))
	r.p99[at] = append(r.p99[at], math.Log(baseline.P99/r.share()/got.P99))
}

// eachVictim visits each case of each job, with its name in the job and its name in the matrix.
func (r *runner) eachVictim(jobs []*job.Workload, runs []*job.Run, visit func(run *job.Run, name, victim string) error) error {
	for i, workload := range jobs {
		for _, name := range workload.Cases {
			r.progress(workload.Request.Interposer.Label+": "+nameOf(workload, name), float64(r.done)/float64(r.Measurements()))
			if err := visit(runs[i], name, nameOf(workload, name)); err != nil {
				return err
			}
			r.done++
		}
	}
	return nil
}

// measureAlone returns what it has measured, even with an error.
func (r *runner) measureAlone(ctx context.Context, jobs []*job.Workload, runs []*job.Run, verify bool) (timings, error) {
	all := timings{}
	return all, r.eachVictim(jobs, runs, func(run *job.Run, name, victim string) error {
		got, err := measure(ctx, run, name, r.Request.Duration, verify)
		if err != nil {
			return fmt.Errorf("victim %s alone: %w", victim, err)
		}
		all[victim] = got
		return nil
	})
}

func measure(ctx context.Context, run *job.Run, name string, duration time.Duration, verify bool) (timing, error) {
	began := time.Now()
	measurement, err := run.Begin(ctx, name, harness.Goal{Duration: duration})
	if err == nil {
		err = measurement.Complete(ctx, func(float64) {})
	}
	if err != nil {
		return timing{}, err
	}
	wall := time.Since(began)
	measured, err := run.Finish(ctx, measurement, verify)
	if err != nil {
		return timing{}, err
	}
	ms := *measured.MSPerStep
	ms.Mean, ms.P99 = max(ms.Mean, 1e-6), max(ms.P99, 1e-6) // they are divided by
	return timing{ms, wall}, nil
}

func (r *runner) summarise() {
	r.Result.Pairings = r.Result.Pairings[:0]
	for _, v := range r.variants {
		for _, victim := range r.Result.Victims {
			for _, neighbour := range append([]string{results.Alone}, r.Result.Neighbours...) {
				if at := (cell{v.interposer.Label, victim, neighbour}); len(r.throughput[at])+r.starved[at] > 0 {
					r.Result.Pairings = append(r.Result.Pairings, results.Pairing{
						Interposer: at.interposer, Victim: victim, Neighbour: neighbour, StarvedRounds: r.starved[at],
						Throughput: kept(r.throughput[at], r.starved[at], r.Request.Threshold), P99: kept(r.p99[at], r.starved[at], r.Request.P99Threshold),
					})
				}
			}
		}
	}
}

func kept(logs []float64, starved int, threshold float64) results.Kept {
	if starved > 0 { // one round of nothing makes the geometric mean nothing
		return results.Kept{Failed: threshold > 0}
	}
	k := results.Kept{Fraction: math.Exp(stats.Mean(logs))}
	if k.Failed = k.Fraction < threshold; len(logs) > 1 {
		_, interval := stats.EstimateMean(logs).Ratio()
		k.CI = &interval
	}
	return k
}
