// Package combined is the workload that measures launches and collectives together, as a step of
// data-parallel training has them. Each rank quantises its own batch with package rvq's model, and
// the ranks then add up their per-centroid counts and sums.
package combined

import (
	"cmp"
	"context"

	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/device"
	"github.com/gorun/gorun/workloads/rvq"
)

const name = "combined"

// Workload is a balanced step, followed by the all-reduces of its counts and sums.
var Workload = plugins.Workload{
	Name:    name,
	Summary: "A balanced kernel-storm step, then the all-reduces of its per-centroid counts and sums.",
	Params: []plugins.Param{
		rvq.Batch, rvq.Dim, rvq.Stages, rvq.Centroids, rvq.Graph,
		plugins.Bool("overlap", false, "run each stage's all-reduces on a second stream, beside the next stage"),
	},
	Plan:  plan,
	Setup: setup,
}

func plan(job plugins.Job) (plugins.Plan, error) {
	shape := rvq.ShapeOf(job.Params)
	if err := shape.Check(); err != nil {
		return plugins.Plan{}, err
	}

	return plugins.Plan{DeviceBytes: shape.ModelBytes() + shape.StatisticsBytes()}, device.CheckCollectives(job)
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

	overlap := rank.Params.Bool("overlap")
	quantiser, err := model.Quantiser(rvq.Balanced, statistics, rank.Params.Bool("graph"), overlap)
	if err != nil {
		return nil, err
	}

	t := trainer{quantiser: quantiser, statistics: statistics}
	measured := plugins.Case{Align: statistics.Align, Step: t.step, Verify: t.verify, Work: shape.Work()}

	if overlap {
		overlapped, err := newOverlappedTrainer(gpu, t)
		if err != nil {
			return nil, err
		}
		measured.Step = overlapped.step
	}

	return map[string]plugins.Case{name: measured}, nil
}

// trainer computes first, and communicates afterwards.
type trainer struct {
	quantiser  *rvq.Quantiser
	statistics *rvq.Statistics
}

func (t trainer) step(step *plugins.Step) error {
	if err := t.quantiser.Step(step); err != nil {
		return err
	}

	return t.statistics.Reduce(step)
}

func (t trainer) verify(ctx context.Context) error {
	// This check needs every rank, so it comes before the slow one and runs whatever that finds.
	errStatistics := t.statistics.Verify(ctx)
	errQuantiser := t.quantiser.Verify(ctx)

	return cmp.Or(errQuantiser, errStatistics)
}
