// Package sweep compares interposers over a grid of settings.
//
// A sweep has a cell for each combination of its axes' values (cells.go), and runs every cell in
// each of several rounds (rounds.go). In a round, the trial engine gives each variant of the cell
// fresh processes on the same CPUs. The round, not the step, is the statistical unit. Each trial is
// saved as it ends, so a sweep can be resumed (resume.go), and package compare analyses what was saved.
//
// Settings come from flags, a YAML file (file.go) or a saved sweep. All three give [Options], which
// are merged and then parsed into a [Request].
package sweep

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/analyze/compare"
	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/launcher"
)

// Display shows a sweep to the user.
type Display struct {
	Progress func(label string, done float64)
	// Summary is called on node 0, once every trial has run.
	Summary func(*archive.Sweep, *results.Summary) error
}

// Preview checks a sweep and runs no trial. It plans as if this node were alone, so it waits for no other.
func Preview(ctx context.Context, node *job.Node, request *Request, launch job.Launch) (*Experiment, error) {
	if err := checkLaunch(launch); err != nil {
		return nil, err
	}

	if err := archive.CheckFresh(request.Out, true); err != nil {
		return nil, err
	}

	return New(ctx, node, trial.SingleNode(), request)
}

// Run runs this node's part of a sweep. Every node returns the same verdict: an error if a trial
// failed, or if the gate did not pass.
func Run(ctx context.Context, node *job.Node, request *Request, launch job.Launch, display Display) error {
	if err := checkLaunch(launch); err != nil {
		return err
	}

	if err := launch.CheckSwap(slices.Contains(request.Swaps, true)); err != nil {
		return err
	}

	// This check spares the user a wait. It is made again once the directory is locked.
	if err := archive.CheckFresh(request.Out, request.Resume); err != nil {
		return err
	}

	for name, values := range request.Options.Saved() {
		launch.Terms["the sweep's "+name] = launcher.Quote(values...)
	}

	// Each node counts as one rank here. The cells have rank counts of their own.
	oneRank := job.Request{Ranks: 1, Grace: job.TrialGrace}

	return node.Attempt(ctx, launch, oneRank, func(ctx context.Context, placement job.Placement) error {
		nodes, err := trial.JoinNodes(ctx, placement, request.TrialTimeout+request.Stall)
		if err != nil {
			return err
		}
		defer nodes.Close()

		experiment, err := New(ctx, node, nodes, request)
		if err != nil {
			return err
		}

		return experiment.run(ctx, display)
	})
}

func checkLaunch(launch job.Launch) error {
	if place := launch.Place; place.MinNodes != place.MaxNodes {
		return failure.Usagef("--nnodes %d:%d: a sweep compares jobs of one size; give one number",
			place.MinNodes, place.MaxNodes)
	}

	return nil
}

func (e *Experiment) run(ctx context.Context, display Display) error {
	path, err := e.outputDir()
	if err != nil {
		return err
	}

	if e.nodes.Index() == 0 {
		return e.lead(ctx, path, display)
	}

	return e.follow(ctx, archive.NodeDir(path, e.nodes.Index()), display)
}

func (e *Experiment) outputDir() (string, error) {
	if e.Request.Out != "" {
		return e.Request.Out, nil
	}

	return archive.DefaultDir()
}

// lead is node 0's part. It owns the directory, tells the other nodes what is left to run, and gives the verdict.
func (e *Experiment) lead(ctx context.Context, path string, display Display) error {
	dir, err := archive.Lock(path)
	if err != nil {
		return err
	}
	defer dir.Close()

	if err := archive.CheckFresh(path, e.Request.Resume); err != nil {
		return err
	}

	saved, err := e.resume(path)
	if err != nil {
		return err
	}

	e.node.Say(fmt.Sprintf("%s; saving to %s", e.Estimate(), path))

	if err := dir.SaveManifest(e.Manifest); err != nil {
		return explainWriteError(err)
	}

	todo := e.newSchedule(saved)
	trial.Exchange(ctx, e.nodes, todo)

	err = e.runRounds(ctx, dir, todo, display.Progress)
	if ctx.Err() != nil {
		e.node.Say(fmt.Sprintf("the finished trials are in %s, and --resume continues from them", path))

		return context.Cause(ctx)
	}

	if err != nil {
		return err
	}

	return e.conclude(path, display)
}

// follow is the part of any other node. It keeps only its logs, in a directory of its own.
func (e *Experiment) follow(ctx context.Context, path string, display Display) error {
	todo := trial.Exchange(ctx, e.nodes, schedule{})[0]
	if err := e.nodes.Err(); err != nil {
		return err
	}

	dir, err := archive.Lock(path)
	if err != nil {
		return err
	}
	defer dir.Close()

	return e.runRounds(ctx, dir, todo, display.Progress)
}

// conclude shows the summary of what was saved, and returns the verdict.
func (e *Experiment) conclude(path string, display Display) error {
	saved, err := archive.Load(path)
	if err != nil {
		return err
	}

	summary := compare.Summarise(saved)
	if err := display.Summary(saved, summary); err != nil {
		return err
	}

	if len(summary.Failures) > 0 {
		first := summary.Failures[0]

		return fmt.Errorf("%d of %d trials failed; under %s: %s (log: %s); --resume tries them again",
			compare.MissingTrials(summary), summary.Planned,
			first.Interposer, first.Error, filepath.Join(path, first.Log))
	}

	gate := compare.Gate{Budget: e.Request.Budget, Say: e.node.Say}

	return gate.CheckSweep(summary)
}
