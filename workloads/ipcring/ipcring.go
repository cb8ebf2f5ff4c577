// Package ipcring is the workload that pipelines an all-gather with a matrix product, over CUDA IPC.
//
// Each rank makes a slice of a matrix in every step, and needs the product of all the slices with
// its own weights. In the ring it multiplies one slice on one stream while the next arrives on another.
package ipcring

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun/gorun/native/collective"
	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/device"
	"github.com/gorun/gorun/workloads/synthetic"
)

// Workload compares the ring, with and without a barrier in each step, with NCCL's all-gather.
var Workload = plugins.Workload{
	Name:    "ipc-ring",
	Summary: "A ring all-gather over CUDA IPC, pipelined with a matrix product; and NCCL's, followed by the product.",
	Cases:   []string{"barrier", "cached", "nccl"},
	Params: []plugins.Param{
		plugins.Int("rows", 2048, "rows of each rank's slice").Range(synthetic.Tile, 16384).OnCPU(64),
		plugins.Int("matrix", 4096, "side of each rank's weights").Range(synthetic.Tile, 16384).OnCPU(64),
		plugins.String("transfer", "get", "the receiver copies (get), or the sender does (put)").OneOf("get", "put"),
		plugins.Int("realloc-every", 0, "the last rank reallocates its buffer every so many steps of the ring; 0 is never").Range(0, 1_000_000),
	},
	Plan:  plan,
	Setup: setup,
}

func shapeOf(params plugins.Params) synthetic.Product {
	side := synthetic.RoundUp(params.Int("matrix"), synthetic.Tile)
	return synthetic.Product{Rows: synthetic.RoundUp(params.Int("rows"), synthetic.Tile), Depth: side, Columns: side}
}

func plan(job plugins.Job) (plugins.Plan, error) {
	shape := shapeOf(job.Params)
	plan := plugins.Plan{
		Params: plugins.Params{"rows": fmt.Sprint(shape.Rows), "matrix": fmt.Sprint(shape.Depth)}, Skipped: map[string]string{},
		// The results, and the slices three times over: NCCL's, the ring's, and its next buffer.
		DeviceBytes: 4 * int64(shape.Depth) * int64(shape.Columns+4*job.WorldSize*shape.Rows),
	}
	for _, name := range job.Cases {
		if job.WorldSize == 1 {
			plan.Skipped[name] = "one rank has nothing to gather; use --nproc 2 or more"
		} else if job.Nodes > 1 && name != "nccl" {
			plan.Skipped[name] = "CUDA IPC does not cross nodes"
		}
	}
	if slices.Contains(job.Cases, "nccl") {
		return plan, device.CheckCollectives(job)
	}
	return plan, nil
}

// layer is one rank's weights and results, and the slices that it makes and multiplies.
type layer struct {
	*synthetic.Device
	rank             *plugins.Rank
	shape            synthetic.Product
	weights, results cuda.Buffer[float32]
	// steps changes every slice in every step, so that a stale one gives a wrong answer.
	steps int
}

func setup(ctx context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
	if len(rank.Cases) == 0 {
		return nil, nil
	}
	gpu, err := synthetic.Open(rank)
	if err != nil {
		return nil, err
	}
	rank.Counter("store_calls", rank.Store.Calls)
	l := &layer{Device: gpu, rank: rank, shape: shapeOf(rank.Params)}
	l.weights = cuda.Allocate[float32](gpu.Context, l.shape.Depth*l.shape.Columns, &err)
	l.results = cuda.Allocate[float32](gpu.Context, rank.WorldSize*l.shape.Rows*l.shape.Columns, &err)
	if err != nil {
		return nil, err
	}
	cases := map[string]plugins.Case{}
	if slices.Contains(rank.Cases, "nccl") {
		gather, err := l.overNCCL(ctx)
		if err != nil {
			return nil, err
		}
		cases["nccl"] = l.caseOf(gather)
	}
	if len(rank.Cases) > len(cases) {
		r, err := newRing(ctx, l)
		if err != nil {
			return nil, err
		}
		cases["cached"] = l.caseOf(r.step)
		cases["barrier"] = l.caseOf(func() error { return rank.Store.Barrier(context.Background(), "ring/step") }, r.step) // the store bounds the wait
	}
	return cases, errors.Join(l.FillSmall(l.weights, -1-rank.Rank), l.Synchronize())
}

func (l *layer) caseOf(calls ...func() error) plugins.Case {
	return plugins.Case{
		Work: plugins.Work{FLOPs: float64(l.rank.WorldSize) * l.shape.FLOPs()},
		Step: func(*plugins.Step) error {
			l.steps++
			return cuda.InOrder(calls...)
		},
		Verify: func(ctx context.Context) error {
			for owner := range l.rank.WorldSize {
				if err := l.shape.Check(ctx, l.part(l.results, owner, l.shape.Columns), l.seedOf(owner), -1-l.rank.Rank); err != nil {
					return fmt.Errorf("for the slice of rank %d, %w", owner, err)
				}
			}
			return nil
		},
	}
}

func (l *layer) seedOf(owner int) int { return (l.steps*l.rank.WorldSize + owner) % (1 << 30) }

func (l *layer) part(all cuda.Buffer[float32], owner, width int) cuda.Buffer[float32] {
	return all.Slice(owner*l.shape.Rows*width, (owner+1)*l.shape.Rows*width)
}

// gatheredLen is the length of a buffer with a slot for each rank's slice.
func (l *layer) gatheredLen() int { return l.rank.WorldSize * l.shape.Rows * l.shape.Depth }

func (l *layer) slot(gathered cuda.Buffer[float32], owner int) cuda.Buffer[float32] {
	return l.part(gathered, owner, l.shape.Depth)
}

func (l *layer) produce(gathered cuda.Buffer[float32]) error {
	return l.FillSmall(l.slot(gathered, l.rank.Rank), l.seedOf(l.rank.Rank))
}

func (l *layer) multiply(gathered cuda.Buffer[float32], owner int) error {
	var launch cuda.Sequence
	l.Multiply(&launch, l.shape, l.part(l.results, owner, l.shape.Columns), l.slot(gathered, owner), l.weights)
	return l.Issue(&launch)
}

func (l *layer) overNCCL(ctx context.Context) (step func() error, err error) {
	communicator, err := device.Connect(ctx, l.rank, l.Context)
	gathered := cuda.Allocate[float32](l.Context, l.gatheredLen(), &err)
	calls := []func() error{
		func() error { return l.produce(gathered) },
		func() error { return communicator.Do(collective.AllGather, l.slot(gathered, l.rank.Rank), gathered) },
	}
	for owner := range l.rank.WorldSize {
		calls = append(calls, func() error { return l.multiply(gathered, owner) })
	}
	calls = append(calls, l.Synchronize)
	return func() error { return cuda.InOrder(calls...) }, err
}
