// Package kernelstorm is the workload that strains kernel launches.
package kernelstorm

import (
	"context"

	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/device"
	"github.com/gorun/gorun/workloads/rvq"
)

var methods = map[string]rvq.Method{"argmin": rvq.Nearest, "balanced": rvq.Balanced}

// Workload quantises a batch with few large launches, or with very many small ones.
var Workload = plugins.Workload{
	Name:    "kernel-storm",
	Summary: "Residual vector quantisation: 8 launches a stage (argmin), or 6 a centroid (balanced).",
	Params:  []plugins.Param{rvq.Batch, rvq.Dim, rvq.Stages, rvq.Centroids, rvq.Graph},
	Cases:   []string{"argmin", "balanced"},
	Plan: func(job plugins.Job) (plugins.Plan, error) {
		shape := rvq.ShapeOf(job.Params)
		return plugins.Plan{DeviceBytes: shape.ModelBytes()}, shape.Check()
	},
	Setup: setup,
}

func setup(_ context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
	gpu, err := device.Open(rank)
	if err != nil {
		return nil, err
	}
	rank.Counter("collectives", func() uint64 { return 0 }) // it has no communicator to make any
	model, err := rvq.NewModel(gpu, rvq.ShapeOf(rank.Params), rank.Rank)
	if err != nil {
		return nil, err
	}
	cases := map[string]plugins.Case{}
	for _, name := range rank.Cases {
		quantiser, err := model.Quantiser(methods[name], nil, rank.Params.Bool("graph"), false)
		if err != nil {
			return nil, err
		}
		cases[name] = plugins.Case{Step: quantiser.Step, Verify: quantiser.Verify, Work: rvq.ShapeOf(rank.Params).Work()}
	}
	return cases, nil
}
