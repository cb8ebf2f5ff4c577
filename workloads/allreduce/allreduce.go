// Package allreduce is the workload that measures collectives alone. A step makes the all-reduces
// that a step of package rvq's model needs, on random statistics and with no computation.
package allreduce

import (
	"context"

	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/device"
	"github.com/gorun/gorun/workloads/rvq"
)

const name = "allreduce"

// Workload sums per-centroid statistics over the ranks.
var Workload = plugins.Workload{
	Name:    name,
	Summary: "For each stage, a sum all-reduce of `centroids` floats and one of `centroids × dim`.",
	// The batch changes nothing here, but lets kernel-storm and combined take the same flags.
	Params: []plugins.Param{rvq.Batch, rvq.Dim, rvq.Stages, rvq.Centroids},
	Plan:   plan,
	Setup:  setup,
}

func plan(job plugins.Job) (plugins.Plan, error) {
	if job.WorldSize == 1 {
		const reason = "with one rank an all-reduce does nothing; use --nproc 2 or more"

		return plugins.Plan{Skipped: map[string]string{name: reason}}, nil
	}

	return plugins.Plan{DeviceBytes: rvq.ShapeOf(job.Params).StatisticsBytes()}, device.CheckCollectives(job)
}

func setup(ctx context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
	if len(rank.Cases) == 0 {
		return nil, nil // the case was skipped
	}

	gpu, err := device.Open(rank)
	if err != nil {
		return nil, err
	}

	statistics, err := rvq.NewStatistics(ctx, rank, gpu, rvq.ShapeOf(rank.Params))
	if err != nil {
		return nil, err
	}

	return map[string]plugins.Case{
		name: {Align: statistics.Align, Step: statistics.Reduce, Verify: statistics.Verify},
	}, nil
}
