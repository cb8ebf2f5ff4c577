package ipcring

import (
	"context"
	"fmt"

	"github.com/gorun/gorun/native/cuda"
)

// This file shares the ring's memory between ranks, by IPC handles in the rendezvous store.
//
// A rank that reallocates its buffer publishes the new handle under the next generation's key. It
// announces that generation a step ahead, before the signals that its neighbour waits for. So the
// neighbour knows of it by the end of that step, and neither rank needs a barrier. Steps call the
// store only just before and at a reallocation, and the store's own timeout bounds those waits.

// minSharedLen is the shortest buffer that can be shared, in words.
const minSharedLen = cuda.ShareableBytes / wordBytes

func signalsKey(rank int) string {
	return fmt.Sprint("ring/signals/", rank)
}

func bufferKey(rank int, generation uint32) string {
	return fmt.Sprintf("ring/buffer/%d/%d", rank, generation)
}

// publish puts a buffer's handle in the store.
func publish[T cuda.Element](ctx context.Context, r *ring, key string, buffer cuda.Buffer[T]) error {
	handle, err := cuda.Export(buffer)
	if err != nil {
		return err
	}

	return r.rank.Store.Set(ctx, key, handle)
}

// mapPublished waits for another rank to publish a buffer, and maps it.
func mapPublished[T cuda.Element](ctx context.Context, r *ring, key string, length int) (cuda.Buffer[T], error) {
	handle, err := r.rank.Store.Get(ctx, key)
	if err != nil {
		return cuda.Buffer[T]{}, err
	}

	return cuda.Import[T](handle, length)
}

// shareOwnMemory allocates and publishes this rank's signals, and its first buffer.
func (r *ring) shareOwnMemory(ctx context.Context) error {
	var err error
	r.signals, err = cuda.Alloc[uint32](r.gpu.Context, minSharedLen)
	if err != nil {
		return err
	}

	if err := r.signals.Upload(make([]uint32, cellCount)); err != nil {
		return err
	}
	if err := publish(ctx, r, signalsKey(r.rank.Rank), r.signals); err != nil {
		return err
	}

	if err := r.shareNextBuffer(ctx); err != nil {
		return err
	}
	r.own = r.nextOwn

	return nil
}

// shareNextBuffer allocates and publishes the buffer of nextGeneration.
func (r *ring) shareNextBuffer(ctx context.Context) error {
	buffer, err := cuda.Alloc[float32](r.gpu.Context, max(r.gatheredLen(), minSharedLen))
	if err != nil {
		return err
	}
	r.nextOwn = buffer

	return publish(ctx, r, bufferKey(r.rank.Rank, r.nextGeneration), buffer)
}

// mapNeighbours maps both neighbours' signals, and one neighbour's first buffer.
func (r *ring) mapNeighbours(ctx context.Context, left, right int) error {
	var err error
	r.announcedGeneration, err = cuda.Pinned[uint32](r.gpu.Context, 1)
	if err != nil {
		return err
	}
	r.announcedGeneration[0] = 0

	r.leftSignals, err = r.mapSignals(ctx, left)
	if err != nil {
		return err
	}

	// In a ring of two the neighbours are the same rank, whose signals are mapped only once.
	r.rightSignals = r.leftSignals
	if right != left {
		r.rightSignals, err = r.mapSignals(ctx, right)
		if err != nil {
			return err
		}
	}

	if err := r.mapBuffer(ctx); err != nil {
		return err
	}
	r.rank.Defer(func() error { return cuda.Unimport(r.mapped) })

	return nil
}

func (r *ring) mapSignals(ctx context.Context, neighbour int) (cuda.Buffer[uint32], error) {
	signals, err := mapPublished[uint32](ctx, r, signalsKey(neighbour), minSharedLen)
	if err != nil {
		return signals, err
	}
	r.rank.Defer(func() error { return cuda.Unimport(signals) })

	return signals, nil
}

// mapBuffer maps the neighbour's buffer of mappedGeneration.
func (r *ring) mapBuffer(ctx context.Context) error {
	var err error
	r.mapped, err = mapPublished[float32](ctx, r, bufferKey(r.mappedRank, r.mappedGeneration), r.gatheredLen())

	return err
}

// followReallocation maps the neighbour's new buffer, if it announced one in the last step.
func (r *ring) followReallocation() error {
	if r.announcedGeneration[0] == r.mappedGeneration {
		return nil
	}

	if err := cuda.Unimport(r.mapped); err != nil {
		return err
	}
	r.mappedGeneration = r.announcedGeneration[0]

	return r.mapBuffer(context.Background())
}

// reallocateIfDue makes a new buffer for the next step, which this step then announces.
func (r *ring) reallocateIfDue() error {
	isDue := r.reallocEvery != 0 && (r.stepsDone+1)%r.reallocEvery == 0
	if !isDue {
		return nil
	}
	r.nextGeneration++

	return r.shareNextBuffer(context.Background())
}
