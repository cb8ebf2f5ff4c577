package isolate

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/gorun/gorun/internal/harness"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/results"
	"github.com/gorun/gorun/internal/stats"
)

// neighbourBatch is long beside the call between batches, in which the neighbour rests.
const neighbourBatch = 200 * time.Millisecond

// timings holds each victim's step times, by name.
type timings map[string]stats.Summary

// cell is a place in one interposer's matrix.
type cell struct{ interposer, victim, neighbour string }

// runner carries out a plan.
type runner struct {
	*Plan
	progress func(label string, done float64)
	done     int
	// The logarithms of what each round kept.
	throughput, p99 map[cell][]float64
}

// Run checks the promises and fills the matrix. It calls save whenever the result has grown. An
// interposer's failure goes in the result; the error is for what stops them all.
func (p *Plan) Run(ctx context.Context, progress func(label string, done float64), save func() error) error {
	r := &runner{Plan: p, progress: progress, throughput: map[cell][]float64{}, p99: map[cell][]float64{}}
	if err := r.checkPromises(ctx); err != nil {
		return err
	}
	for round := range p.Spec.Rounds {
		var alone timings
		err := r.withJobs(ctx, p.baseline, func(runs []*job.Run) (err error) {
			alone, err = r.measureAll(ctx, p.baseline, runs, true)
			return err
		})
		if err != nil {
			return err
		}
		for i := range p.variants {
			v := p.variants[(i+round)%len(p.variants)] // so that none always meets the warmest GPU
			if p.Result.Errors[v.interposer.Label] != "" {
				continue
			} else if err := r.runVariant(ctx, v, alone); ctx.Err() != nil {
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

func (r *runner) runVariant(ctx context.Context, v variant, alone timings) error {
	return r.withJobs(ctx, v.victims, func(victims []*job.Run) error {
		column := func(neighbour string) error {
			// The answers are checked after the last neighbour; most depend on every step before.
			beside, err := r.measureAll(ctx, v.victims, victims, neighbour == r.Result.Neighbours[len(r.Result.Neighbours)-1])
			for victim, got := range beside {
				at, share := cell{v.interposer.Label, victim, neighbour}, float64(r.Result.Share)/100
				r.throughput[at] = append(r.throughput[at], math.Log(alone[victim].Mean/share/got.Mean))
				r.p99[at] = append(r.p99[at], math.Log(alone[victim].P99/share/got.P99))
			}
			return err
		}
		if err := column(results.Alone); err != nil {
			return err
		}
		return r.withJobs(ctx, v.neighbours, func(neighbours []*job.Run) error {
			for i, workload := range v.neighbours {
				for _, name := range workload.Cases {
					if err := during(ctx, neighbours[i], name, func() error { return column(nameOf(workload, name)) }); err != nil {
						return err
					}
				}
			}
			return nil
		})
	})
}

// during keeps a case running while work is done, and then checks its answer.
func during(ctx context.Context, run *job.Run, name string, work func() error) error {
	measurement, err := run.Begin(ctx, name, harness.Goal{Steps: harness.MaxSteps})
	if err != nil {
		return err
	}
	working, stop := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		var err error
		for err == nil && working.Err() == nil {
			err = measurement.Unmeasured(ctx, neighbourBatch)
		}
		ended <- err
	}()
	errWork := work()
	stop()
	if err := cmp.Or(errWork, <-ended); err != nil {
		return err
	}
	if _, err := measurement.Batch(ctx, 0); err != nil {
		return err
	}
	_, err = run.Finish(ctx, measurement, true)
	return err
}

func (r *runner) measureAll(ctx context.Context, jobs []*job.Workload, runs []*job.Run, verify bool) (timings, error) {
	all := timings{}
	for i, workload := range jobs {
		for _, name := range workload.Cases {
			r.progress(workload.Spec.Interposer.Label+": "+nameOf(workload, name), float64(r.done)/float64(r.Measurements()))
			ms, err := measure(ctx, runs[i], name, r.Spec.Duration, verify)
			if err != nil {
				return nil, err
			}
			all[nameOf(workload, name)] = ms
			r.done++
		}
	}
	return all, nil
}

func measure(ctx context.Context, run *job.Run, name string, duration time.Duration, verify bool) (stats.Summary, error) {
	measurement, err := run.Begin(ctx, name, harness.Goal{Duration: duration})
	if err == nil {
		err = measurement.Complete(ctx, func(float64) {})
	}
	if err != nil {
		return stats.Summary{}, err
	}
	measured, err := run.Finish(ctx, measurement, verify)
	if err != nil {
		return stats.Summary{}, err
	}
	ms := *measured.MSPerStep
	ms.Mean, ms.P99 = max(ms.Mean, 1e-6), max(ms.P99, 1e-6) // they are divided by
	return ms, nil
}

func (r *runner) summarise() {
	r.Result.Pairings = r.Result.Pairings[:0]
	for _, v := range r.variants {
		for _, victim := range r.Result.Victims {
			for _, neighbour := range append([]string{results.Alone}, r.Result.Neighbours...) {
				if at := (cell{v.interposer.Label, victim, neighbour}); len(r.throughput[at]) > 0 {
					r.Result.Pairings = append(r.Result.Pairings, results.Pairing{
						Interposer: at.interposer, Victim: victim, Neighbour: neighbour,
						Throughput: kept(r.throughput[at], r.Spec.Threshold), P99: kept(r.p99[at], r.Spec.P99Threshold),
					})
				}
			}
		}
	}
}

func kept(logs []float64, threshold float64) results.Kept {
	k := results.Kept{Fraction: math.Exp(stats.Mean(logs))}
	if k.Failed = k.Fraction < threshold; len(logs) > 1 {
		_, interval := stats.EstimateMean(logs).Ratio()
		k.CI = &interval
	}
	return k
}
