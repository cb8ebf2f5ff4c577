package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/analyze/compare"
	"github.com/gorun/gorun/internal/experiment/sweep"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/report"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/units"
)

const (
	axisFlags    = "Axes (each takes a list, as a,b)"
	methodFlags  = "Method"
	programFlags = "Timing a program"
)

func (in *invocation) sweepCommand() *cli.Command {
	return &cli.Command{
		Name: "sweep", Usage: "compare interposers, and say which differences are real", Action: in.sweep,
		UsageText: "gorun sweep WORKLOAD[,WORKLOAD...] [flags]\ngorun sweep [flags] -- PROGRAM [ARG ...]\ngorun sweep -f FILE [flags]\ngorun sweep --resume DIR",
		Flags: append([]cli.Flag{
			repeated(axisFlags, "interposer", "`VARIANTS`; the first is the baseline (default: none,optimized)"),
			repeated(axisFlags, "nproc", "rank `COUNTS` (default: 1)", "n"),
			repeated(axisFlags, "gpu-memory", "memory `CAPS`; none for no cap"),
			repeated(axisFlags, "gpu-compute", "compute `SHARES`; none for no limit"),
			repeated(axisFlags, "env", "a variable's values, as `KEY=A,B`"),
			repeated(axisFlags, "param", "a workload parameter's values, as `KEY=A,B`"),
			repeated(axisFlags, "case", "measure only these `CASES`, in the workloads that have any of them"),
			text(methodFlags, "file", "", "read the sweep from a YAML `FILE`; flags override it", "f"),
			text(methodFlags, "rounds", "10", "`N` rounds of fresh processes"),
			text(methodFlags, "duration", "", "a trial measures each case for `D` (default: 2s on a GPU, 0.3s on the CPU)"),
			text(methodFlags, "steps", "", "a trial measures `N` steps instead"),
			text(methodFlags, "device", "auto", "`KIND` of device: auto, cuda or cpu"),
			toggle(methodFlags, "mps", "run each trial under a private MPS daemon"),
			toggle(methodFlags, "sequential", "run one variant at a time, instead of letting them take turns"),
			text(methodFlags, "seed", "", "`N` that fixes the shuffling (default: random)"),
			text(methodFlags, "stall-timeout", "5m", "fail a trial if a rank is silent for `D`"),
			toggle(methodFlags, "dry-run", "print the plan and a time estimate"),
			toggle(methodFlags, "resume", "continue the sweep in the --out directory"),
			text(programFlags, "metric", "", "use the number that the last match of `REGEX` holds, instead of the wall clock"),
			toggle(programFlags, "higher-is-better", "the metric is a rate, not a time"),
			text(programFlags, "prepare", "", "run the shell `COMMAND` before each trial, untimed"),
			text(programFlags, "trial-timeout", "24h", "fail a trial that runs for `D`"),
			text(outputFlags, "out", "", "save the trials in `DIR` (default: under ~/.local/state/gorun)"),
			toggle(outputFlags, "json", "print the answer as JSON"),
			budgetFlag(),
		}, meetingFlags()...),
	}
}

func (in *invocation) sweep(c *cli.Context) error {
	spec, err := readSweep(c)
	if err != nil {
		return err
	}
	if err := archive.CheckFresh(spec.Out, c.Bool("resume") || c.Bool("dry-run")); err != nil {
		return err
	}
	var program string
	if len(spec.Program) > 0 {
		if program, err = job.FindProgram(spec.Program[0]); err != nil {
			return err
		}
	}
	node, err := in.needNode()
	if err != nil {
		return err
	}
	launch, err := in.readLaunch(c)
	switch {
	case err != nil:
		return err
	case launch.Place.MinNodes != launch.Place.MaxNodes:
		return failure.Usagef("--nnodes %s: a sweep compares jobs of one size; give one number", c.String("nnodes"))
	case c.Bool("dry-run"):
		return in.showPlan(c, spec, program)
	}
	for name, values := range spec.Options.Saved() {
		launch.Terms["the sweep's "+name] = launcher.Quote(values...)
	}
	return node.Attempt(c.Context, launch, job.Request{Ranks: 1, Grace: job.TrialGrace}, func(ctx context.Context, placement job.Placement) error {
		nodes, err := sweep.JoinNodes(ctx, spec, placement)
		if err != nil {
			return err
		}
		defer nodes.Close()
		plan, err := sweep.NewPlan(ctx, node, nodes, spec, program)
		if err != nil {
			return err
		}
		path := spec.Out
		if path == "" {
			if path, err = archive.DefaultDir(); err != nil {
				return err
			}
		}
		if nodes.Index() != 0 {
			return plan.Follow(ctx, archive.NodeDir(path, nodes.Index()), in.showTrial)
		}
		return in.runSweep(ctx, c, plan, path)
	})
}

// showPlan plans as if this node were alone, so that it waits for no other.
func (in *invocation) showPlan(c *cli.Context, spec *sweep.Request, program string) error {
	plan, err := sweep.NewPlan(c.Context, in.node, &sweep.Nodes{}, spec, program)
	if err != nil {
		return err
	} else if c.Bool("json") {
		return in.printJSON(map[string]any{"schema": results.Schema, "plan": plan.Manifest, "trials": plan.Trials(), "estimate": extent(plan)})
	}
	return report.Plan(in.stdout, plan.Manifest, extent(plan))
}

func (in *invocation) showTrial(done, total int) {
	in.console.showProgress(fmt.Sprintf("trial %d of %d", done+1, total), float64(done)/float64(total))
}

// extent says how much work a plan is.
func extent(plan *sweep.Plan) string {
	shape := fmt.Sprintf("%s × %s × %d rounds", units.Count(len(plan.Manifest.Cells), "cell"),
		units.Count(len(plan.Manifest.Variants), "interposer"), plan.Manifest.Rounds)
	if len(plan.Request.Program) > 0 {
		return fmt.Sprintf("%s will run %d times (%s)", filepath.Base(plan.Request.Program[0]), plan.Trials(), shape)
	} else if plan.Estimate() == 0 {
		return fmt.Sprintf("%d trials (%s), each as long as its steps take", plan.Trials(), shape)
	}
	return fmt.Sprintf("%d trials (%s), estimated at %s", plan.Trials(), shape, max(plan.Estimate().Round(time.Second), time.Second))
}

func (in *invocation) runSweep(ctx context.Context, c *cli.Context, plan *sweep.Plan, path string) error {
	dir, err := archive.Lock(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := archive.CheckFresh(path, c.Bool("resume")); err != nil { // again, now that no other sweep can begin there
		return err
	}
	saved := &archive.Sweep{}
	if archive.HasSweep(path) {
		if saved, err = archive.Load(path); err != nil {
			return err
		}
		if err := plan.Continue(saved.Manifest); err != nil {
			return err
		}
		in.say("%s are saved already", units.Count(len(saved.Trials), "trial"))
	}
	in.say("%s; saving to %s", extent(plan), path)
	err = plan.Run(ctx, dir, saved.Trials, in.showTrial)
	if in.console.hideProgress(); ctx.Err() != nil {
		in.say("the finished trials are in %s, and --resume continues from them", path)
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}
	if saved, err = archive.Load(path); err != nil {
		return err
	}
	summary := compare.Summarise(saved)
	if err := in.writeSummary(in.stdout, formatOf(c), saved, summary); err != nil {
		return err
	}
	if len(summary.Failures) > 0 {
		first := summary.Failures[0]
		return fmt.Errorf("%d of %d trials failed; under %s: %s (log: %s)", compare.Missing(summary), summary.Planned, first.Interposer, first.Error, filepath.Join(path, first.Log))
	}
	return in.gate(summary.Comparisons, compare.Missing(summary), plan.Request.Budget)
}
