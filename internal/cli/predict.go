package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/analyze/network"
	"github.com/gorun/gorun/internal/report"
	"github.com/gorun/gorun/units"
)

const predictCommand = "predict"

const clusterFlags = "The job to predict"

func (in *invocation) predictCommand() *cli.Command {
	return &cli.Command{
		Name:      predictCommand,
		Usage:     "predict a collective's time on a cluster",
		UsageText: "gorun predict --cluster FILE|NAME --nnodes N --nproc P --collective OP:SIZE",
		Action:    in.predictCollective,
		Flags: []cli.Flag{
			text(clusterFlags, "cluster", "", "the cluster's `MODEL`, from gorun fit --cluster-out, or a preset"),
			text(clusterFlags, "nnodes", "1", "the job has `N` nodes"),
			text(clusterFlags, "nproc", "1", "each node has `N` ranks, with a GPU each", "n", "np", "nproc-per-node"),
			text(clusterFlags, "rank-order", "topology", "`ORDER` of the nodes among the switches: given or topology"),
			text(clusterFlags, "collective", "", "predict only `OP:SIZE`, such as all_reduce:512m; needs no GPU"),
			toggle(outputFlags, "json", "print the result as JSON"),
			text(outputFlags, "out", "", "also save the result to `PATH`, as HTML if that ends in .html, else as JSON"),
		},
	}
}

func (in *invocation) runPredict(ctx context.Context, args []string) error {
	return in.runCommand(ctx, in.predictCommand(), slices.Clone(args))
}

func (in *invocation) predictCollective(c *cli.Context) error {
	if err := checkOut(c); err != nil {
		return err
	}

	model, job, err := readCluster(c)
	if err != nil {
		return err
	}

	predicted, err := model.Predict(job, c.String("collective"))
	if err != nil {
		return err
	}

	if err := save(c, predicted, report.Collective); err != nil {
		return err
	}

	return show(in, c, predicted, predicted.Warnings, report.Collective)
}

func readCluster(c *cli.Context) (*network.Model, network.Job, error) {
	var (
		job network.Job
		err error
	)

	readInto(c, "nnodes", units.IntBetween(1, network.MaxNodes), &job.Nodes, &err)
	readInto(c, "nproc", units.IntBetween(1, network.MaxGPUsPerNode), &job.GPUsPerNode, &err)
	readInto(c, "rank-order", network.ParseOrder, &job.Order, &err)

	if err != nil {
		return nil, job, err
	}

	if !c.IsSet("cluster") {
		return nil, job, failure.Usagef("predict needs --cluster: a file from `gorun fit --cluster-out`, or one of %s",
			strings.Join(network.Presets(), ", "))
	}

	model, err := network.Load(c.String("cluster"))

	return model, job, err
}
