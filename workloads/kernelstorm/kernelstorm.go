// Package kernelstorm is the workload that measures kernel launches. Its two cases quantise the same
// batch with package rvq's model, one in a few large launches and one in very many small ones. A
// cost for each launch, such as an interposer adds, therefore shows in the second and not in the first.
package kernelstorm

import (
	"context"

	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/device"
	"github.com/gorun/gorun/workloads/rvq"
)

// methods gives each case's way of assigning points to centroids.
var methods = map[string]rvq.Method{"argmin": rvq.Nearest, "balanced": rvq.Balanced}

// Workload quantises a batch with few large launches, or with very many small ones.
var Workload = plugins.Workload{
	Name:    "kernel-storm",
	Summary: "Residual vector quantisation: 8 launches a stage (argmin), or 6 a centroid (balanced).",
	Params:  []plugins.Param{rvq.Batch, rvq.Dim, rvq.Stages, rvq.Centroids, rvq.Graph},
	Cases:   []string{"argmin", "balanced"},
	Plan:    plan,
	Setup:   setup,
}

func plan(job plugins.Job) (plugins.Plan, error) {
	shape := rvq.ShapeOf(job.Params)

	return plugins.Plan{DeviceBytes: shape.ModelBytes()}, shape.Check()
}

func setup(_ context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
	gpu, err := device.Open(rank)
	if err != nil {
		return nil, err
	}

	// It makes no collective calls, and says so, so that its results line up with combined's.
	rank.Counter("collectives", func() uint64 { return 0 })

	shape := rvq.ShapeOf(rank.Params)
	model, err := rvq.NewModel(gpu, shape, rank.Rank)
	if err != nil {
		return nil, err
	}

	const byStages = false
	asGraph := rank.Params.Bool("graph")

	cases := map[string]plugins.Case{}
	for _, name := range rank.Cases {
		quantiser, err := model.Quantiser(methods[name], nil, asGraph, byStages)
		if err != nil {
			return nil, err
		}

		cases[name] = plugins.Case{Step: quantiser.Step, Verify: quantiser.Verify, Work: shape.Work()}
	}

	return cases, nil
}
