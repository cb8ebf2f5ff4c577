package sweep

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/results"
)

const (
	// giveUpAfter is how many failures in a row end a variant's trials in a cell. Each may cost a time-out.
	giveUpAfter = 3

	turnsPerTrial = 30
	// minTurn is long enough that the caches which another variant left cold matter little.
	minTurn = 5 * time.Millisecond
	maxTurn = 100 * time.Millisecond
)

// schedule says what there is to run. Only node 0 has the saved trials, so it sends this to the others.
type schedule struct {
	Seed   uint64
	Rounds int
	Cells  int
	// Saved holds the rounds that have saved trials, by [schedule.key].
	Saved map[int]savedRound
}

// savedRound is what an earlier run saved of one round of one cell.
type savedRound struct {
	Trials         int
	FailedVariants []int
}

func (e *Experiment) newSchedule(saved []results.Trial) schedule {
	s := schedule{
		Seed:   e.Manifest.Seed,
		Rounds: e.Manifest.Rounds,
		Cells:  len(e.cells),
		Saved:  map[int]savedRound{},
	}

	for _, t := range saved {
		round := s.Saved[s.key(t.Round, t.Cell)]
		round.Trials++

		if t.Error != "" {
			round.FailedVariants = append(round.FailedVariants, t.Variant)
		}

		s.Saved[s.key(t.Round, t.Cell)] = round
	}

	return s
}

func (s schedule) key(round, cell int) int {
	return round*s.Cells + cell
}

// runner holds the state of a sweep while it runs.
type runner struct {
	*Experiment
	schedule       schedule
	dir            *archive.Dir
	engine         *trial.Engine
	failuresInARow map[*trial.Variant]int
}

// runRounds runs what the schedule has left, and saves each trial as it ends. A trial's failure is
// saved too. The returned error is for what stops the whole sweep.
func (e *Experiment) runRounds(
	ctx context.Context, dir *archive.Dir, todo schedule, progress func(label string, done float64),
) error {
	r := &runner{
		Experiment:     e,
		schedule:       todo,
		dir:            dir,
		engine:         trial.NewEngine(e.node, e.nodes),
		failuresInARow: map[*trial.Variant]int{},
	}

	total := todo.Rounds * len(e.cells) * len(e.Request.Interposers)
	done := 0

	for round := range todo.Rounds {
		for cell, variants := range e.cells {
			progress(fmt.Sprintf("trial %d of %d", done+1, total), float64(done)/float64(total))
			done += len(variants)

			if !r.needsRunning(round, cell) {
				continue
			}

			if err := r.runRound(ctx, round, cell); err != nil {
				return err
			}
		}
	}

	return nil
}

// needsRunning reports whether a round lacks a trial, or has a failed one that is worth another
// try. The whole round is then run, because its variants are compared with one another.
func (r *runner) needsRunning(round, cell int) bool {
	variants := r.cells[cell]
	saved := r.schedule.Saved[r.schedule.key(round, cell)]
	isWorthRetrying := func(index int) bool { return !r.hasGivenUp(variants[index]) }

	return saved.Trials < len(variants) || slices.ContainsFunc(saved.FailedVariants, isWorthRetrying)
}

func (r *runner) hasGivenUp(variant *trial.Variant) bool {
	return r.failuresInARow[variant] >= giveUpAfter
}

// trialFiles is a trial's place in the sweep's directory.
type trialFiles struct {
	record  results.Trial
	log     *os.File
	workDir string // only a program has one
}

func (f *trialFiles) close() {
	f.log.Close()

	if f.workDir != "" {
		os.Remove(f.workDir) // succeeds only if the program left nothing there
	}
}

func (r *runner) runRound(ctx context.Context, round, cell int) error {
	variants := r.cells[cell]
	filesOf := map[*trial.Trial]*trialFiles{}

	var trials []*trial.Trial

	for index, variant := range variants {
		files, err := r.createFiles(results.Trial{Round: round, Cell: cell, Variant: index})
		if err != nil {
			return explainWriteError(err)
		}
		defer files.close()

		t := trial.New(variant, files.log)
		t.WorkDir = files.workDir

		if r.hasGivenUp(variant) {
			t.Fail(fmt.Errorf("not tried, after %d failures in a row", giveUpAfter))
		}

		trials = append(trials, t)
		filesOf[t] = files
	}

	// Each round has a generator of its own, so its order does not depend on where a sweep was resumed.
	random := rand.New(rand.NewPCG(r.schedule.Seed, uint64(round)<<32|uint64(cell)))

	return r.engine.RunRound(ctx, trial.Round{
		Trials:     trials,
		Random:     random,
		Turn:       min(max(variants[0].Goal.Duration/turnsPerTrial, minTurn), maxTurn),
		Sequential: r.Request.Sequential,
		Ended:      func(t *trial.Trial) error { return explainWriteError(r.save(t, filesOf[t])) },
	})
}

// createFiles replaces whatever an earlier run left of a trial.
func (r *runner) createFiles(record results.Trial) (*trialFiles, error) {
	if err := r.dir.DropTrial(record); err != nil {
		return nil, err
	}

	files := &trialFiles{record: record}

	var err error

	if r.Request.isProgram() {
		files.workDir, err = r.dir.CreateWorkDir(record)
		if err != nil {
			return nil, err
		}
	}

	files.log, err = r.dir.CreateLog(&files.record)
	if err != nil {
		return nil, err
	}

	return files, nil
}

// save records a trial that has ended. Nodes other than 0 write only its log.
func (r *runner) save(t *trial.Trial, files *trialFiles) error {
	if t.Err == nil {
		r.failuresInARow[t.Variant] = 0
	} else {
		r.failuresInARow[t.Variant]++

		// If this cannot be written, a full disk is probably why the trial failed. It is then not saved.
		if _, err := fmt.Fprintln(files.log, "gorun:", t.Failure()); err != nil {
			return err
		}
	}

	if r.nodes.Index() != 0 {
		return nil
	}

	record := files.record
	record.Schema = results.Schema
	record.Error = t.Failure()
	record.Values = t.Values
	record.Driver = t.Driver
	record.Result = t.Result
	record.Options = r.Manifest.Options

	return r.dir.SaveTrial(record)
}

// explainWriteError adds advice to an error in writing the sweep's directory. It returns nil for nil.
func explainWriteError(err error) error {
	if err == nil {
		return nil
	}

	return fmt.Errorf("%w; the finished trials are safe: make room, then repeat the command with --resume", err)
}
