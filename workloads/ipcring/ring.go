package ipcring

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun/gorun/native/cuda"
)

// The cells of a rank's signals, each written by one neighbour. The first two only ever count up, so
// a signal cannot be lost and needs no resetting.
const (
	// fromLeft counts slices: those that the left neighbour has ready (get), or has delivered (put).
	fromLeft = iota
	// fromRight counts the steps in which the right neighbour has done reading (get), or has made room (put).
	fromRight
	// generations is two cells, for even and odd steps: which of its buffers the mapped neighbour uses then.
	generations
)

// ring passes slices to the right. Each rank maps one neighbour's buffer: the left one's to get
// from, or the right one's to put into.
//
// A rank that reallocates publishes the new handle under the next generation's key, and announces
// that generation a step ahead, before the signals that its neighbour waits for. So the neighbour
// knows of it by the end of that step, and neither needs a barrier. A rank cannot get two steps ahead,
// so the two cells are enough.
type ring struct {
	*layer
	puts         bool
	reallocEvery int
	mappedRank   int

	transfers cuda.Stream
	filled    []cuda.Event // the slot of each turn of a step
	done      int          // steps

	signals, left, right cuda.Buffer[uint32]
	announced            cuda.Host[uint32] // the mapped neighbour's generation for the next step

	own, next, mapped               cuda.Buffer[float32]
	ownGeneration, mappedGeneration uint32
}

func newRing(ctx context.Context, l *layer) (r *ring, err error) {
	rank, size := l.rank.Rank, l.rank.WorldSize
	leftRank, rightRank := (rank+size-1)%size, (rank+1)%size
	r = &ring{layer: l, puts: l.rank.Params.String("transfer") == "put", mappedRank: leftRank}
	if r.puts {
		r.mappedRank = rightRank
	}
	if rank == size-1 {
		r.reallocEvery = l.rank.Params.Int("realloc-every")
	}
	var errs [3]error
	r.transfers, errs[0] = l.NewStream()
	r.filled, errs[1] = l.NewEvents(size, false)
	r.announced, errs[2] = cuda.Pinned[uint32](l.Context, 1)
	err = errors.Join(errs[:]...)
	if r.signals = cuda.Allocate[uint32](l.Context, cuda.ShareableBytes/4, &err); err != nil {
		return nil, err
	}
	r.announced[0] = 0
	if err := r.signals.Upload(make([]uint32, generations+2)); err != nil {
		return nil, err
	}
	if err := publish(ctx, l, signalsKey(rank), r.signals); err != nil {
		return nil, err
	}
	if r.own, err = r.newBuffer(ctx); err != nil {
		return nil, err
	}
	r.next = r.own
	if r.left, err = obtain[uint32](ctx, l, signalsKey(leftRank), r.signals.Len); err != nil {
		return nil, err
	}
	l.rank.Defer(func() error { return cuda.Unimport(r.left) })
	if r.right = r.left; rightRank != leftRank {
		if r.right, err = obtain[uint32](ctx, l, signalsKey(rightRank), r.signals.Len); err != nil {
			return nil, err
		}
		l.rank.Defer(func() error { return cuda.Unimport(r.right) })
	}
	if r.mapped, err = obtain[float32](ctx, l, bufferKey(r.mappedRank, 0), l.gatheredLen()); err == nil {
		l.rank.Defer(func() error { return cuda.Unimport(r.mapped) })
	}
	return r, err
}

func signalsKey(rank int) string { return fmt.Sprint("ring/signals/", rank) }

func bufferKey(rank int, generation uint32) string {
	return fmt.Sprintf("ring/buffer/%d/%d", rank, generation)
}

func publish[T cuda.Element](ctx context.Context, l *layer, key string, buffer cuda.Buffer[T]) error {
	handle, err := cuda.Export(buffer)
	if err != nil {
		return err
	}
	return l.rank.Store.Set(ctx, key, handle)
}

func obtain[T cuda.Element](ctx context.Context, l *layer, key string, count int) (cuda.Buffer[T], error) {
	handle, err := l.rank.Store.Get(ctx, key)
	if err != nil {
		return cuda.Buffer[T]{}, err
	}
	return cuda.Import[T](handle, count)
}

func (r *ring) newBuffer(ctx context.Context) (cuda.Buffer[float32], error) {
	buffer, err := cuda.Alloc[float32](r.Context, max(r.gatheredLen(), cuda.ShareableBytes/4))
	if err != nil {
		return buffer, err
	}
	return buffer, publish(ctx, r.layer, bufferKey(r.rank.Rank, r.ownGeneration), buffer)
}

func (r *ring) step() error {
	retired := r.own
	r.own = r.next
	if err := r.followReallocations(); err != nil {
		return err
	}
	if err := cuda.InOrder(r.enqueue, r.Synchronize, func() error { return r.On(r.transfers, r.Synchronize) }); err != nil {
		return err
	}
	// The neighbour has taken part in this step, and so has let go of the last one's buffer.
	if r.done++; retired != r.own {
		return r.Free(retired.Pointer)
	}
	return nil
}

// followReallocations calls the store only in a step before, or of, a reallocation. The store bounds the waits.
func (r *ring) followReallocations() (err error) {
	if r.announced[0] != r.mappedGeneration {
		if err := cuda.Unimport(r.mapped); err != nil {
			return err
		}
		r.mappedGeneration = r.announced[0]
		if r.mapped, err = obtain[float32](context.Background(), r.layer, bufferKey(r.mappedRank, r.mappedGeneration), r.gatheredLen()); err != nil {
			return err
		}
	}
	if r.reallocEvery != 0 && (r.done+1)%r.reallocEvery == 0 {
		r.ownGeneration++
		r.next, err = r.newBuffer(context.Background())
	}
	return err
}

// enqueue queues a whole step. On the transfer stream every signal comes before the wait that follows
// from it, since a wait holds up all that is behind it.
func (r *ring) enqueue() (err error) {
	size, step, announcement := r.rank.WorldSize, uint32(r.done+1), generations+(r.done+1)%2
	do := func(calls ...func() error) {
		if err == nil {
			err = cuda.InOrder(calls...)
		}
	}
	transfer := func(calls ...func() error) { do(func() error { return r.On(r.transfers, calls...) }) }
	signal := func(cells cuda.Buffer[uint32], cell int, value uint32) func() error {
		return func() error { return r.Signal(cells, cell, value) }
	}
	await := func(cell int, value uint32) func() error {
		return func() error { return r.AwaitSignal(r.signals, cell, value) }
	}
	pass := func(to, from cuda.Buffer[float32], owner int) func() error {
		return func() error { return cuda.Copy(r.Context, r.slot(to, owner), r.slot(from, owner)) }
	}
	ownerAt := func(turn int) int { return (r.rank.Rank + size - turn) % size }

	do(func() error { return r.produce(r.own) }, r.filled[0].Record)
	if r.puts {
		transfer(signal(r.left, announcement, r.ownGeneration), signal(r.left, fromRight, step), await(fromRight, step), r.filled[0].Await)
	} else {
		transfer(signal(r.right, announcement, r.ownGeneration), r.filled[0].Await)
	}
	for turn := 1; turn < size; turn++ {
		do(func() error { return r.multiply(r.own, ownerAt(turn-1)) })
		count := uint32(r.done*(size-1) + turn)
		if r.puts {
			transfer(pass(r.mapped, r.own, ownerAt(turn-1)), signal(r.right, fromLeft, count), await(fromLeft, count))
		} else {
			transfer(signal(r.right, fromLeft, count), await(fromLeft, count), pass(r.own, r.mapped, ownerAt(turn)))
		}
		transfer(r.filled[turn].Record)
		do(r.filled[turn].Await)
	}
	do(func() error { return r.multiply(r.own, ownerAt(size-1)) })
	if !r.puts {
		transfer(signal(r.left, fromRight, step), await(fromRight, step))
	}
	transfer(func() error {
		return cuda.CopyOut(r.Context, r.announced, r.signals.Slice(announcement, announcement+1))
	})
	return err
}
