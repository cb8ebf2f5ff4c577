package ipcring

import (
	"context"

	"github.com/gorun/gorun/native/cuda"
)

// The cells of a rank's signals. Each is written by one neighbour. The first two only ever count
// up, so a signal cannot be lost and never needs to be reset.
const (
	// slicesCell counts the slices that the left neighbour has ready (get), or has delivered (put).
	slicesCell = iota
	// stepsCell counts the steps in which the right neighbour has finished reading (get), or has made room (put).
	stepsCell
	// These two say which of its buffers the mapped neighbour will use. Even and odd steps take one each.
	evenGenerationCell
	oddGenerationCell

	cellCount
)

// ring passes slices to the right. A step has one turn for each rank. In turn 0 a rank makes its own
// slice, and in each later turn one more slice arrives from its left. Meanwhile it multiplies the
// slice of the turn before.
//
// Each rank maps one neighbour's buffer: the left one's to get from, or the right one's to put into.
// Within a step, ranks wait for one another only through signals in device memory, so the host queues
// the whole step at once. sharing.go sets the mappings up, and follows a neighbour that reallocates.
type ring struct {
	*layer
	puts bool // the sender copies; otherwise the receiver does

	transferStream cuda.Stream
	arrived        []cuda.Event // for each turn: its slice is in this rank's buffer
	stepsDone      int

	signals      cuda.Buffer[uint32]
	leftSignals  cuda.Buffer[uint32]
	rightSignals cuda.Buffer[uint32]

	// This rank's gathered buffer. Each reallocation starts a new generation.
	own            cuda.Buffer[float32]
	nextOwn        cuda.Buffer[float32] // for the next step
	nextGeneration uint32               // that of nextOwn
	reallocEvery   int                  // steps; 0 is never

	// The neighbour's gathered buffer.
	mapped              cuda.Buffer[float32]
	mappedRank          int
	mappedGeneration    uint32
	announcedGeneration cuda.Host[uint32] // one word: the generation that the neighbour will use next
}

// neighbours returns the ranks before and after this one in the ring.
func neighbours(rank, size int) (left, right int) {
	return (rank + size - 1) % size, (rank + 1) % size
}

func newRing(ctx context.Context, l *layer) (*ring, error) {
	r := &ring{layer: l, puts: l.rank.Params.String("transfer") == "put"}

	left, right := neighbours(l.rank.Rank, l.rank.WorldSize)
	r.mappedRank = left
	if r.puts {
		r.mappedRank = right
	}

	if l.rank.Rank == l.rank.WorldSize-1 {
		r.reallocEvery = l.rank.Params.Int("realloc-every")
	}

	var err error
	r.transferStream, err = l.gpu.NewStream()
	if err != nil {
		return nil, err
	}

	const timed = false
	r.arrived, err = l.gpu.NewEvents(l.rank.WorldSize, timed)
	if err != nil {
		return nil, err
	}

	if err := r.shareOwnMemory(ctx); err != nil {
		return nil, err
	}

	return r, r.mapNeighbours(ctx, left, right)
}

func (r *ring) stepAfterBarrier() error {
	// The store's own timeout bounds the wait.
	if err := r.rank.Store.Barrier(context.Background(), "ring/step"); err != nil {
		return err
	}

	return r.step()
}

func (r *ring) step() error {
	previous := r.own
	r.own = r.nextOwn

	err := cuda.InOrder(
		r.followReallocation,
		r.reallocateIfDue,
		r.enqueueStep,
		r.gpu.Synchronize,
		func() error { return r.transfer(r.gpu.Synchronize) },
	)
	if err != nil {
		return err
	}
	r.stepsDone++

	// The neighbour has taken part in this step, so it has unmapped a buffer that this one replaced.
	if previous != r.own {
		return r.gpu.Free(previous.Pointer)
	}

	return nil
}

// enqueueStep queues a whole step: the products on the current stream, and the copies and signals on
// the transfer stream. There each signal comes before the wait that depends on it, because a wait
// blocks everything behind it.
func (r *ring) enqueueStep() error {
	if err := r.produce(r.own); err != nil {
		return err
	}
	if err := r.arrived[0].Record(); err != nil {
		return err
	}
	if err := r.enqueueStart(); err != nil {
		return err
	}

	lastTurn := r.rank.WorldSize - 1
	for turn := 1; turn <= lastTurn; turn++ {
		if err := r.multiply(r.own, r.ownerAt(turn-1)); err != nil {
			return err
		}
		if err := r.enqueueTransfer(turn); err != nil {
			return err
		}
		if err := r.arrived[turn].Await(); err != nil {
			return err
		}
	}

	if err := r.multiply(r.own, r.ownerAt(lastTurn)); err != nil {
		return err
	}

	return r.enqueueEnd()
}

// enqueueStart announces this rank's next generation to the neighbour that maps its buffer. It then
// makes the transfers wait for this rank's slice and, with put, for room in the right neighbour's buffer.
func (r *ring) enqueueStart() error {
	if r.puts {
		return r.transfer(
			r.signal(r.leftSignals, r.generationCell(), r.nextGeneration),
			r.signal(r.leftSignals, stepsCell, r.stepNumber()),
			r.await(stepsCell, r.stepNumber()),
			r.arrived[0].Await,
		)
	}

	return r.transfer(
		r.signal(r.rightSignals, r.generationCell(), r.nextGeneration),
		r.arrived[0].Await,
	)
}

// enqueueTransfer brings in the slice of one turn.
func (r *ring) enqueueTransfer(turn int) error {
	sliceNumber := uint32(r.stepsDone*(r.rank.WorldSize-1) + turn)

	if r.puts {
		return r.transfer(
			r.copySlice(r.mapped, r.own, r.ownerAt(turn-1)),
			r.signal(r.rightSignals, slicesCell, sliceNumber),
			r.await(slicesCell, sliceNumber),
			r.arrived[turn].Record,
		)
	}

	return r.transfer(
		r.signal(r.rightSignals, slicesCell, sliceNumber),
		r.await(slicesCell, sliceNumber),
		r.copySlice(r.own, r.mapped, r.ownerAt(turn)),
		r.arrived[turn].Record,
	)
}

// enqueueEnd waits, with get, until the right neighbour has read all that it needs. It then copies
// the mapped neighbour's announcement to the host.
func (r *ring) enqueueEnd() error {
	if !r.puts {
		err := r.transfer(
			r.signal(r.leftSignals, stepsCell, r.stepNumber()),
			r.await(stepsCell, r.stepNumber()),
		)
		if err != nil {
			return err
		}
	}

	announcement := r.signals.Slice(r.generationCell(), r.generationCell()+1)

	return r.transfer(func() error {
		return cuda.CopyOut(r.gpu.Context, r.announcedGeneration, announcement)
	})
}

// stepNumber returns the current step's number, from 1.
func (r *ring) stepNumber() uint32 {
	return uint32(r.stepsDone + 1)
}

// generationCell returns the cell for this step's announcements. A rank is never two steps ahead of
// its neighbour, so two cells are enough.
func (r *ring) generationCell() int {
	if r.stepNumber()%2 == 0 {
		return evenGenerationCell
	}

	return oddGenerationCell
}

// ownerAt returns the rank whose slice arrives here in a turn.
func (r *ring) ownerAt(turn int) int {
	return (r.rank.Rank + r.rank.WorldSize - turn) % r.rank.WorldSize
}

// transfer makes the calls on the transfer stream. The three methods below return such calls.
func (r *ring) transfer(calls ...func() error) error {
	return r.gpu.On(r.transferStream, calls...)
}

// signal writes a value to one of a neighbour's cells.
func (r *ring) signal(cells cuda.Buffer[uint32], cell int, value uint32) func() error {
	return func() error { return r.gpu.Signal(cells, cell, value) }
}

// await waits until one of this rank's cells has reached a value.
func (r *ring) await(cell int, value uint32) func() error {
	return func() error { return r.gpu.AwaitSignal(r.signals, cell, value) }
}

// copySlice copies a rank's slice from one gathered buffer to another.
func (r *ring) copySlice(to, from cuda.Buffer[float32], owner int) func() error {
	return func() error { return cuda.Copy(r.gpu.Context, r.slot(to, owner), r.slot(from, owner)) }
}
