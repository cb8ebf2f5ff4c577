package plugins_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/device"
)

// A whole workload, whose ranks meet through the store, and which records a figure of its own.
func ExampleServeWorkload() {
	plugins.ServeWorkload(plugins.Workload{
		Name:    "sum",
		Summary: "Adds up this rank's share of the numbers below a limit.",
		Params:  []plugins.Param{plugins.Int("limit", 100000, "add the numbers below this").Range(1, 1e9)},
		Setup: func(_ context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
			limit, sum := rank.Params.Int("limit"), 0
			step := func(step *plugins.Step) error {
				sum = 0
				for n := rank.Rank; n < limit; n += rank.WorldSize {
					sum += n
				}
				step.Record("rate", "numbers/s", float64(limit/rank.WorldSize)/step.Elapsed().Seconds())
				return nil
			}
			verify := func(ctx context.Context) error {
				shares, err := rank.Store.AllGather(ctx, "shares", []byte(strconv.Itoa(sum)))
				missing := limit * (limit - 1) / 2
				for _, share := range shares {
					n, _ := strconv.Atoi(string(share))
					missing -= n
				}
				if err == nil && missing != 0 {
					err = fmt.Errorf("the sum is %d short", missing)
				}
				return err
			}
			return map[string]plugins.Case{"sum": {Step: step, Verify: verify}}, nil
		},
	})
}

// A workload on the rank's GPU, or on the CPU driver, whose steps have two phases.
func ExampleServeWorkload_device() {
	plugins.ServeWorkload(plugins.Workload{
		Name:    "upload",
		Summary: "Copies ones to the device, and adds them up over the ranks.",
		Params:  []plugins.Param{plugins.Size("bytes", 64<<20, "size of the buffer").OnCPU(1<<20).Range(4, 1<<30)},
		Plan: func(job plugins.Job) (plugins.Plan, error) {
			return plugins.Plan{DeviceBytes: 2 * int64(job.Params.Int("bytes"))}, device.CheckCollectives(job)
		},
		Setup: func(ctx context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
			gpu, err := device.Open(rank)
			if err != nil {
				return nil, err
			}
			ones := slices.Repeat([]float32{1}, rank.Params.Int("bytes")/4)
			own, errOwn := cuda.Alloc[float32](gpu, len(ones))
			sums, errSums := cuda.Alloc[float32](gpu, len(ones))
			ranks, err := device.Connect(ctx, rank, gpu)
			step := func(step *plugins.Step) error {
				err := own.Upload(ones)
				step.EndPhase("upload")
				defer step.EndPhase(plugins.Communication)
				return errors.Join(err, ranks.AllReduce(own, sums), gpu.Synchronize())
			}
			verify := func(context.Context) error {
				got, err := sums.Download()
				if err == nil && (slices.Min(got) != float32(rank.WorldSize) || slices.Max(got) != float32(rank.WorldSize)) {
					err = errors.New("a sum is not the number of ranks")
				}
				return err
			}
			return map[string]plugins.Case{"upload": {Step: step, Verify: verify}}, errors.Join(errOwn, errSums, err)
		},
	})
}

// An interposer that only sets a variable. One with a library also lists it in Preload.
func ExampleServeInterposer() {
	plugins.ServeInterposer(plugins.Interposer{
		Name:    "loading",
		Summary: "Chooses when CUDA loads kernels.",
		Options: []plugins.Param{plugins.String("mode", "EAGER", "when to load").OneOf("EAGER", "LAZY")},
		Prepare: func(_ context.Context, request plugins.Request) (plugins.Preparation, error) {
			if request.MemoryBytes != 0 || request.ComputePercent != 0 {
				return plugins.Preparation{}, errors.New("it keeps no limit")
			}
			return plugins.Preparation{Env: map[string]string{"CUDA_MODULE_LOADING": request.Options.String("mode")}}, nil
		},
	})
}

// gorun has checked the values against their declarations, and added the defaults.
func ExampleParams() {
	params := plugins.Params{"bytes": "65536", "graph": "true"}
	fmt.Println(params.Int("bytes")>>10, params.Bool("graph"))
	// Output: 64 true
}
