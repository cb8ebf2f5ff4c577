package cli

import (
	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/internal/experiment/sweep"
	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/report"
)

const sweepUsage = `gorun sweep WORKLOAD[,WORKLOAD...] [flags]
gorun sweep [flags] -- PROGRAM [ARG ...]
gorun sweep -f FILE [flags]
gorun sweep --resume DIR`

func (in *invocation) sweepCommand() *cli.Command {
	return &cli.Command{
		Name:      "sweep",
		Usage:     "compare interposers, and say which differences are significant",
		UsageText: sweepUsage,
		Flags:     sweepFlags(),
		Action:    in.sweep,
	}
}

func (in *invocation) sweep(c *cli.Context) error {
	request, err := in.readSweep(c)
	if err != nil {
		return err
	}

	launch, err := in.readLaunch(c)
	if err != nil {
		return err
	}

	node, err := in.needNode()
	if err != nil {
		return err
	}

	if c.Bool("dry-run") {
		experiment, err := sweep.Preview(c.Context, node, request, launch)
		if err != nil {
			return err
		}

		return in.printSweepPlan(c, experiment)
	}

	return sweep.Run(c.Context, node, request, launch, sweep.Display{
		Progress: in.console.showProgress,
		Summary: func(saved *archive.Sweep, summary *results.Summary) error {
			in.console.hideProgress()

			return in.writeSummary(in.stdout, formatOf(c), saved, summary)
		},
	})
}

func (in *invocation) printSweepPlan(c *cli.Context, experiment *sweep.Experiment) error {
	if !c.Bool("json") {
		return report.Plan(in.stdout, experiment.Manifest, experiment.Estimate())
	}

	return in.printJSON(map[string]any{
		"schema":   results.Schema,
		"plan":     experiment.Manifest,
		"trials":   experiment.Trials(),
		"estimate": experiment.Estimate(),
	})
}
