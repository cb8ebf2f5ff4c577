// Package combined is the workload that strains launches and collectives in one step.
package combined

import (
	"cmp"
	"context"

	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/device"
	"github.com/gorun/gorun/workloads/rvq"
)

const name = "combined"

// Workload is a balanced step, and then the all-reduces of its counts and sums.
var Workload = plugins.Workload{
	Name:    name,
	Summary: "A balanced kernel-storm step, then the all-reduces of its per-centroid counts and sums.",
	Params: []plugins.Param{
		rvq.Batch, rvq.Dim, rvq.Stages, rvq.Centroids, rvq.Graph,
		plugins.Bool("overlap", false, "run each stage's all-reduces on a second stream, beside the next stage"),
	},
	Plan: func(job plugins.Job) (plugins.Plan, error) {
		shape := rvq.ShapeOf(job.Params)
		return plugins.Plan{DeviceBytes: shape.ModelBytes() + shape.StatisticsBytes()}, cmp.Or(shape.Check(), device.CheckCollectives(job))
	},
	Setup: setup,
}

func setup(ctx context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
	gpu, err := device.Open(rank)
	if err != nil {
		return nil, err
	}
	shape := rvq.ShapeOf(rank.Params)
	model, err := rvq.NewModel(gpu, shape, rank.Rank)
	if err != nil {
		return nil, err
	}
	statistics, err := rvq.NewStatistics(ctx, rank, gpu, shape)
	if err != nil {
		return nil, err
	}
	quantiser, err := model.Quantiser(rvq.Balanced, statistics, rank.Params.Bool("graph"), rank.Params.Bool("overlap"))
	if err != nil {
		return nil, err
	}
	c := plugins.Case{
		Work:  shape.Work(),
		Align: statistics.Align,
		Step: func(step *plugins.Step) error {
			if err := quantiser.Step(step); err != nil {
				return err
			}
			return statistics.Reduce(step)
		},
		Verify: func(ctx context.Context) error {
			reduced := statistics.Verify(ctx) // first, while the ranks are still in step
			return cmp.Or(quantiser.Verify(ctx), reduced)
		},
	}
	if rank.Params.Bool("overlap") {
		overlapped, err := newOverlapped(gpu, quantiser, statistics, shape.Stages)
		if err != nil {
			return nil, err
		}
		c.Step = overlapped.step
	}
	return map[string]plugins.Case{name: c}, nil
}
