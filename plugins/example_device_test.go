package plugins_test

import (
	"context"
	"fmt"
	"slices"

	"github.com/gorun/gorun/native/collective"
	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/device"
)

const floatBytes = 4

// A workload on the rank's GPU, or on the CPU driver, whose steps have two phases.
func ExampleServeWorkload_device() {
	plugins.ServeWorkload(plugins.Workload{
		Name:    "upload",
		Summary: "Copies ones to the device, and adds them up over the ranks.",
		Params: []plugins.Param{
			plugins.Size("bytes", 64<<20, "size of the buffer").OnCPU(1<<20).Range(floatBytes, 1<<30),
		},
		Plan: func(job plugins.Job) (plugins.Plan, error) {
			twoBuffers := 2 * int64(job.Params.Int("bytes"))
			return plugins.Plan{DeviceBytes: twoBuffers}, device.CheckCollectives(job)
		},
		Setup: setUpUpload,
	})
}

type upload struct {
	gpu       *cuda.Context
	ranks     *collective.Communicator
	worldSize int
	ones      []float32
	input     cuda.Buffer[float32]
	sums      cuda.Buffer[float32]
}

func setUpUpload(ctx context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
	gpu, err := device.Open(rank)
	if err != nil {
		return nil, err
	}

	ranks, err := device.Connect(ctx, rank, gpu)
	if err != nil {
		return nil, err
	}

	count := rank.Params.Int("bytes") / floatBytes
	u := &upload{gpu: gpu, ranks: ranks, worldSize: rank.WorldSize, ones: slices.Repeat([]float32{1}, count)}

	// Allocate keeps the first error in err.
	u.input = cuda.Allocate[float32](gpu, count, &err)
	u.sums = cuda.Allocate[float32](gpu, count, &err)

	return map[string]plugins.Case{"upload": {Step: u.step, Verify: u.verify}}, err
}

func (u *upload) step(step *plugins.Step) error {
	if err := u.input.Upload(u.ones); err != nil {
		return err
	}

	step.EndPhase("upload")

	if err := u.ranks.AllReduce(u.input, u.sums); err != nil {
		return err
	}

	if err := u.gpu.Synchronize(); err != nil {
		return err
	}

	step.EndPhase(plugins.Communication)

	return nil
}

func (u *upload) verify(context.Context) error {
	sums, err := u.sums.Download()
	if err != nil {
		return err
	}

	for i, got := range sums {
		if got != float32(u.worldSize) {
			return fmt.Errorf("sum %d is %v, not %d", i, got, u.worldSize)
		}
	}

	return nil
}
