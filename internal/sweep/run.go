package sweep

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/gorun/gorun/internal/archive"
	"github.com/gorun/gorun/internal/results"
)

// giveUpAfter is how many failures in a row end a variant's trials in a cell, since each may take a time-out.
const giveUpAfter = 3

// trial is one in progress.
type trial struct {
	results.Trial
	*variant
	log *os.File
}

// fail records the first error.
func (t *trial) fail(err error) {
	if err != nil && t.Error == "" {
		t.Error, t.Values = redact("", err.Error()), nil
	}
}

// runner carries out a plan.
type runner struct {
	*Plan
	dir      *archive.Dir
	failures map[*variant]int // in a row
}

// Run runs every round of every cell that is not complete among the saved trials, and saves each trial
// as it ends. A trial's failure is recorded; the error is for what stops the whole sweep.
func (p *Plan) Run(ctx context.Context, dir *archive.Dir, saved []results.Trial, progress func(done, total int)) error {
	r := &runner{Plan: p, dir: dir, failures: map[*variant]int{}}
	if err := r.saving(dir.SaveManifest(p.Manifest)); err != nil {
		return err
	}
	present := map[[2]int]int{}
	for _, t := range saved {
		present[[2]int{t.Round, t.Cell}]++
	}
	done := 0
	for round := range p.Manifest.Rounds {
		for cell, variants := range p.cells {
			progress(done, p.Trials())
			// A partial round is redone whole, because its variants are compared with one another.
			if present[[2]int{round, cell}] < len(variants) {
				if err := r.runRound(ctx, round, cell); err != nil {
					return err
				}
			}
			done += len(variants)
		}
	}
	return nil
}

// saving explains an error in writing the directory.
func (r *runner) saving(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; the finished trials are safe: make room, then repeat the command with --resume", err)
}

func (r *runner) runRound(ctx context.Context, round, cell int) error {
	random := rand.New(rand.NewPCG(r.Manifest.Seed, uint64(round)<<32|uint64(cell)))
	var trials []*trial
	for _, index := range random.Perm(len(r.cells[cell])) {
		v := &r.cells[cell][index]
		t := &trial{variant: v, Trial: results.Trial{
			Schema: results.Schema, Round: round, Cell: cell, Variant: index,
			Values: map[string][]float64{}, Result: v.header, Options: r.Manifest.Options,
		}}
		t.Result.Started = time.Now().UTC().Truncate(time.Millisecond)
		err := r.dir.DropTrial(t.Trial)
		if err == nil {
			t.log, err = r.dir.CreateLog(&t.Trial)
		}
		if err != nil {
			return r.saving(err)
		}
		defer t.log.Close()
		if t.fail(v.broken); r.failures[v] >= giveUpAfter {
			t.fail(fmt.Errorf("not tried, after %d failures in a row", giveUpAfter))
		}
		trials = append(trials, t)
	}
	together := 1
	if r.takeTurns(cell) {
		together = len(trials)
	}
	for group := range slices.Chunk(trials, together) {
		if err := r.runGroup(ctx, group, random); err != nil {
			return err
		}
	}
	return nil
}

// runGroup runs trials that are alive together, and saves them.
func (r *runner) runGroup(ctx context.Context, group []*trial, random *rand.Rand) error {
	skews := watchSkews(r.node, group[0].device)
	if r.program == "" {
		r.measureWorkloads(ctx, group, random)
	} else if err := r.timeProgram(ctx, group[0]); err != nil {
		return r.saving(err)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx) // a trial that was cut short did not fail
	}
	warnings := skews()
	for _, t := range group {
		t.Result.Warnings = slices.Concat(t.Result.Warnings, warnings)
		if r.failures[t.variant]++; t.Error == "" {
			r.failures[t.variant] = 0
		} else if _, err := fmt.Fprintln(t.log, "gorun:", t.Error); err != nil {
			return r.saving(err) // a full disk is likely why it failed, too
		}
		if err := r.dir.SaveTrial(t.Trial); err != nil {
			return r.saving(err)
		}
	}
	return nil
}
