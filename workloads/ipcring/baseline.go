package ipcring

import (
	"context"

	"github.com/gorun/gorun/native/collective"
	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/plugins/device"
)

// baseline gathers all the slices with NCCL, and multiplies them afterwards.
type baseline struct {
	*layer
	communicator *collective.Communicator
	gathered     cuda.Buffer[float32]
}

func newBaseline(ctx context.Context, l *layer) (*baseline, error) {
	communicator, err := device.Connect(ctx, l.rank, l.gpu.Context)
	if err != nil {
		return nil, err
	}

	gathered, err := cuda.Alloc[float32](l.gpu.Context, l.gatheredLen())
	if err != nil {
		return nil, err
	}

	return &baseline{layer: l, communicator: communicator, gathered: gathered}, nil
}

func (b *baseline) step() error {
	if err := b.produce(b.gathered); err != nil {
		return err
	}

	ownSlice := b.slot(b.gathered, b.rank.Rank)
	if err := b.communicator.Do(collective.AllGather, ownSlice, b.gathered); err != nil {
		return err
	}

	for owner := range b.rank.WorldSize {
		if err := b.multiply(b.gathered, owner); err != nil {
			return err
		}
	}

	return b.gpu.Synchronize()
}
