// Package device gives a workload its rank's GPU and collectives.
//
// In Setup, call [Open] for a context of package native/cuda, and then [Connect] for a communicator of package
// native/collective. Both register their clean-up and their counters with the rank. The same code runs on a GPU
// and on gorun's CPU driver.
//
// The package is apart from package plugins because it needs cgo.
package device

import (
	"context"

	"github.com/gorun/gorun/native/collective"
	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/plugins"
)

// Open opens the rank's GPU, or the CPU driver, until teardown. Results then give the rank's kernel launches
// and peak memory, and --trace works.
func Open(rank *plugins.Rank) (*cuda.Context, error) {
	device, err := cuda.Open(rank.DeviceOrdinal)
	if err != nil {
		return nil, err
	}

	rank.Defer(device.Close)
	rank.Counter("launches", device.Launches)
	rank.TrackMemory(device.PeakMemory)
	rank.ProfileWith(profiler{rank: rank, device: device})

	return device, nil
}

// Connect joins the ranks for collectives on the device, and counts the calls. Every rank must call it.
func Connect(ctx context.Context, rank *plugins.Rank, device *cuda.Context) (*collective.Communicator, error) {
	communicator, err := collective.Open(ctx, device, rank.Store, rank.ScratchDir, rank.Nodes)
	if err != nil {
		return nil, err
	}

	rank.Defer(communicator.Close)
	rank.Counter("collectives", communicator.Calls)

	return communicator, nil
}

// CheckCollectives is for a workload's Plan. It fails if [Connect] would need NCCL and not find it.
func CheckCollectives(job plugins.Job) error {
	if job.OnCPU || job.WorldSize == 1 {
		return nil
	}

	_, err := collective.FindNCCL()

	return err
}
