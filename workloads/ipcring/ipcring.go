// Package ipcring is the workload that pipelines an all-gather with a matrix product, over CUDA IPC.
//
// In every step each rank makes a slice of a matrix, and needs the product of all the ranks' slices
// with its own weights. The baseline gathers the slices with NCCL, and then multiplies. In the ring,
// a rank multiplies one slice on one stream while the next slice arrives on another.
package ipcring

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/device"
	"github.com/gorun/gorun/workloads/synthetic"
)

const wordBytes = 4

// The cases.
const (
	barrierCase = "barrier" // the ring, after a barrier in the rendezvous
	cachedCase  = "cached"  // the ring alone
	ncclCase    = "nccl"
)

// Workload compares the ring, with and without a barrier in each step, with NCCL's all-gather.
var Workload = plugins.Workload{
	Name:    "ipc-ring",
	Summary: "A ring all-gather over CUDA IPC, pipelined with a matrix product; and NCCL's, followed by the product.",
	Cases:   []string{barrierCase, cachedCase, ncclCase},
	Params: []plugins.Param{
		plugins.Int("rows", 2048, "rows of each rank's slice").Range(synthetic.Tile, 16384).OnCPU(64),
		plugins.Int("matrix", 4096, "side of each rank's weights").Range(synthetic.Tile, 16384).OnCPU(64),
		plugins.String("transfer", "get", "the receiver copies (get), or the sender does (put)").OneOf("get", "put"),
		plugins.Int("realloc-every", 0,
			"the last rank reallocates its buffer every so many steps of the ring; 0 is never").Range(0, 1_000_000),
	},
	Plan:  plan,
	Setup: setup,
}

func usesRing(caseName string) bool {
	return caseName != ncclCase
}

// productOf returns the shape of the product of one slice with a rank's weights.
func productOf(params plugins.Params) synthetic.Product {
	rows := synthetic.RoundUp(params.Int("rows"), synthetic.Tile)
	side := synthetic.RoundUp(params.Int("matrix"), synthetic.Tile)

	return synthetic.Product{Rows: rows, Depth: side, Columns: side}
}

// deviceBytes returns the most memory that one rank's matrices take.
func deviceBytes(product synthetic.Product, ranks int) int64 {
	// These all have the same size: the results, NCCL's slices, the ring's slices, and their replacement.
	const gatheredBuffers = 4

	weightsLen := int64(product.Depth) * int64(product.Columns)
	gatheredLen := int64(ranks) * int64(product.Rows) * int64(product.Depth)

	return wordBytes * (weightsLen + gatheredBuffers*gatheredLen)
}

func plan(job plugins.Job) (plugins.Plan, error) {
	product := productOf(job.Params)
	planned := plugins.Plan{
		Params:      plugins.Params{"rows": strconv.Itoa(product.Rows), "matrix": strconv.Itoa(product.Depth)},
		Skipped:     skippedCases(job, cudaGPUs{}),
		DeviceBytes: deviceBytes(product, job.WorldSize),
	}

	if slices.Contains(job.Cases, ncclCase) {
		return planned, device.CheckCollectives(job)
	}

	return planned, nil
}

// skippedCases returns the reason for each case that cannot run.
func skippedCases(job plugins.Job, gpus peerAccess) map[string]string {
	skipped := map[string]string{}

	if job.WorldSize == 1 {
		for _, name := range job.Cases {
			skipped[name] = "one rank has nothing to gather; use --nproc 2 or more"
		}

		return skipped
	}

	if !slices.ContainsFunc(job.Cases, usesRing) {
		return skipped
	}

	reason := whyNoRing(job, gpus)
	for _, name := range job.Cases {
		if reason != "" && usesRing(name) {
			skipped[name] = reason
		}
	}

	return skipped
}

// peerAccess tells which of a node's GPUs can map one another's memory.
type peerAccess interface {
	count() (int, error)
	canAccess(ordinal, peer int) (bool, error)
}

// cudaGPUs asks the driver.
type cudaGPUs struct{}

func (cudaGPUs) count() (int, error) {
	devices, err := cuda.Devices()

	return len(devices), err
}

func (cudaGPUs) canAccess(ordinal, peer int) (bool, error) {
	return cuda.CanAccessPeer(ordinal, peer)
}

// whyNoRing returns why the ranks cannot map their neighbours' memory, or "" if they can. An error of
// the driver's is no reason to skip: the ranks will meet it too, and report it.
func whyNoRing(job plugins.Job, gpus peerAccess) string {
	if job.Nodes > 1 {
		return "CUDA IPC does not cross nodes"
	}
	if job.OnCPU {
		return ""
	}

	count, err := gpus.count()
	if err != nil || count == 0 {
		return ""
	}

	// Every rank maps both neighbours' signals. Ranks take the GPUs in turn.
	for rank := range job.WorldSize {
		left, right := neighbours(rank, job.WorldSize)
		for _, neighbour := range []int{left, right} {
			ordinal := rank % count
			peer := neighbour % count

			if can, err := gpus.canAccess(ordinal, peer); err == nil && !can {
				return fmt.Sprintf("CUDA IPC needs peer access, and GPU %d has none to GPU %d; "+
					"choose GPUs that have it (nvidia-smi topo -p2p r) with CUDA_VISIBLE_DEVICES", ordinal, peer)
			}
		}
	}

	return ""
}

func setup(ctx context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
	if len(rank.Cases) == 0 {
		return nil, nil // every case was skipped
	}

	l, err := newLayer(rank)
	if err != nil {
		return nil, err
	}
	rank.Counter("store_calls", rank.Store.Calls)

	cases := map[string]plugins.Case{}
	if slices.Contains(rank.Cases, ncclCase) {
		baseline, err := newBaseline(ctx, l)
		if err != nil {
			return nil, err
		}
		cases[ncclCase] = l.caseOf(baseline.step)
	}

	if slices.ContainsFunc(rank.Cases, usesRing) {
		r, err := newRing(ctx, l)
		if err != nil {
			return nil, err
		}
		cases[cachedCase] = l.caseOf(r.step)
		cases[barrierCase] = l.caseOf(r.stepAfterBarrier)
	}

	return cases, nil
}
