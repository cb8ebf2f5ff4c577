package sweep

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/secret"
)

// giveUpAfter is how many failures in a row end a variant's trials in a cell, since each may take a time-out.
const giveUpAfter = 3

// trial is one in progress.
type trial struct {
	results.Trial
	*variant
	log *os.File

	// [Nodes.enlist] sets these.
	ctx        context.Context
	placement  job.Placement
	failureKey string
}

// fail records the first error.
func (t *trial) fail(err error) {
	if err != nil && t.Error == "" {
		t.Error, t.Values = secret.Redact("", err.Error()), nil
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
	if err := saving(dir.SaveManifest(p.Manifest)); err != nil {
		return err
	}
	start := beginning{Seed: p.Manifest.Seed, Rounds: p.Manifest.Rounds, Present: map[int]int{}}
	for _, t := range saved {
		start.Present[t.Round*len(p.cells)+t.Cell]++
	}
	exchange(ctx, p.nodes, start)
	return p.runRounds(ctx, dir, start, progress)
}

// Follow is Run for a node other than 0. Once that has begun, it keeps its own logs in the directory.
func (p *Plan) Follow(ctx context.Context, path string, progress func(done, total int)) error {
	start := exchange(ctx, p.nodes, beginning{})[0]
	if p.Manifest.Seed, p.Manifest.Rounds = start.Seed, start.Rounds; p.nodes.err != nil {
		return p.nodes.err
	}
	dir, err := archive.Lock(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return p.runRounds(ctx, dir, start, progress)
}

// beginning is what only node 0 knows.
type beginning struct {
	Seed    uint64
	Rounds  int
	Present map[int]int // saved trials, by round and cell
}

func (p *Plan) runRounds(ctx context.Context, dir *archive.Dir, start beginning, progress func(done, total int)) error {
	r := &runner{Plan: p, dir: dir, failures: map[*variant]int{}}
	done := 0
	for round := range p.Manifest.Rounds {
		for cell, variants := range p.cells {
			progress(done, p.Trials())
			// A partial round is redone whole, because its variants are compared with one another.
			if start.Present[round*len(p.cells)+cell] < len(variants) {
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
func saving(err error) error {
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
			return saving(err)
		}
		defer t.log.Close()
		if t.fail(v.broken); r.failures[v] >= giveUpAfter {
			t.fail(fmt.Errorf("not tried, after %d failures in a row", giveUpAfter))
		}
		defer r.nodes.enlist(ctx, t)()
		r.nodes.agree(ctx, t, nil)
		trials = append(trials, t)
	}
	together := 1
	if !slices.Contains(exchange(ctx, r.nodes, r.takeTurns(cell)), false) {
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
	skews := watchSkews(r.node, group[0].device, group[0].spec.Ranks)
	if r.program == "" {
		r.measureWorkloads(ctx, group, random)
	} else if err := r.timeProgram(ctx, group[0]); err != nil {
		return saving(err)
	}
	warnings := slices.Concat(exchange(ctx, r.nodes, skews())...)
	if err := cmp.Or(context.Cause(ctx), r.nodes.err); err != nil {
		return err // a trial that was cut short did not fail
	}
	for _, t := range group {
		t.Result.Warnings = slices.Clone(t.Result.Warnings)
		results.Warn(&t.Result.Warnings, warnings...)
		if r.failures[t.variant]++; t.Error == "" {
			r.failures[t.variant] = 0
		} else if _, err := fmt.Fprintln(t.log, "gorun:", t.Error); err != nil {
			return saving(err) // a full disk is likely why it failed, too
		}
		if r.nodes.Index() != 0 {
			continue
		} else if err := r.dir.SaveTrial(t.Trial); err != nil {
			return saving(err)
		}
	}
	return nil
}
