package swap

import (
	"errors"
	"runtime"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/hostcopy"
	"github.com/gorun/gorun/plugins"
)

// hostBlock is where one block of a set is kept while it is off the device.
type hostBlock struct {
	words  cuda.Host[uint32]
	pinned bool
}

// link moves the blocks of the device's set across the bus. It has a copy engine for each
// direction, as two tenants that swap with each other do.
type link struct {
	deviceSet cuda.Buffer[uint32]
	blockLen  int // in words
	out       *hostcopy.Engine
	in        *hostcopy.Engine
}

// newLink divides the window and the threads between the two directions.
func newLink(gpu *cuda.Context, rank *plugins.Rank, size sizes) (*link, error) {
	threads := hostcopy.DefaultThreads(shareOfCPUs(rank.LocalSize))
	if total := rank.Params.Int("threads"); total != 0 {
		threads = hostcopy.Threads{ToDevice: max(1, total/2), ToHost: max(1, total/2)}
	}

	deviceSet, err := cuda.Alloc[uint32](gpu, size.set/wordBytes)
	if err != nil {
		return nil, err
	}
	l := &link{deviceSet: deviceSet, blockLen: size.block / wordBytes}

	l.out, err = openEngine(rank, size, hostcopy.Threads{ToHost: threads.ToHost})
	if err != nil {
		return nil, err
	}

	l.in, err = openEngine(rank, size, hostcopy.Threads{ToDevice: threads.ToDevice})

	return l, err
}

func openEngine(rank *plugins.Rank, size sizes, threads hostcopy.Threads) (*hostcopy.Engine, error) {
	engine, err := hostcopy.Open(hostcopy.Options{
		BlockBytes:   size.block,
		WindowBlocks: size.window / size.block / 2,
		Threads:      threads,
	})
	if err != nil {
		return nil, err
	}
	rank.Defer(engine.Close)

	return engine, nil
}

func (l *link) blockCount() int {
	return l.deviceSet.Len / l.blockLen
}

func (l *link) transfer(index int, block hostBlock, toDevice bool) hostcopy.Transfer {
	return hostcopy.Transfer{
		ToDevice: toDevice,
		Pinned:   block.pinned,
		Device:   l.deviceSet.Slice(index*l.blockLen, (index+1)*l.blockLen),
		Host:     block.words,
	}
}

// evict copies the set on the device to the host.
func (l *link) evict(to []hostBlock) error {
	return l.copyAll(l.out, to, false)
}

// fetch copies a set from the host to the device.
func (l *link) fetch(from []hostBlock) error {
	return l.copyAll(l.in, from, true)
}

func (l *link) copyAll(engine *hostcopy.Engine, blocks []hostBlock, toDevice bool) error {
	for index, block := range blocks {
		if err := engine.Submit(l.transfer(index, block, toDevice)); err != nil {
			return err
		}
	}

	return engine.Finish()
}

// exchange evicts the device's set and fetches the stored one at once. A block comes in where one
// has just gone out, and its place on the host takes a later one. So the eviction needs only a few
// vacant blocks to start with. Both slices are left describing the new state.
func (l *link) exchange(stored, vacant []hostBlock) error {
	// Each channel has room for all that is sent on it.
	freeOnHost := make(chan hostBlock, len(stored)+len(vacant))
	evicted := make(chan hostBlock, len(stored))
	for _, block := range vacant {
		freeOnHost <- block
	}

	evicting := make(chan error, 1)
	go func() {
		runtime.LockOSThread() // the thread ends with the goroutine, so its context need not be restored
		defer close(evicted)

		err := l.out.UseContext()
		if err == nil {
			err = l.relay(l.out, freeOnHost, evicted, func(index int, free hostBlock) (hostcopy.Transfer, hostBlock) {
				return l.transfer(index, free, false), free
			})
		}
		evicting <- err
	}()

	fetchErr := l.relay(l.in, evicted, freeOnHost, func(index int, outgoing hostBlock) (hostcopy.Transfer, hostBlock) {
		incoming := stored[index]
		stored[index] = outgoing

		return l.transfer(index, incoming, true), incoming
	})
	close(freeOnHost)

	err := errors.Join(<-evicting, fetchErr)
	for i := range vacant {
		vacant[i] = <-freeOnHost
	}

	return err
}

// relay makes one transfer for each block that it receives, up to a set's worth. When a transfer has
// finished, it sends on the block that `plan` named with it.
func (l *link) relay(
	engine *hostcopy.Engine,
	receive <-chan hostBlock,
	send chan<- hostBlock,
	plan func(index int, received hostBlock) (hostcopy.Transfer, hostBlock),
) error {
	var inFlight []hostBlock

	for index := range l.blockCount() {
		received, isOpen := <-receive
		if !isOpen {
			return engine.Finish() // the other direction has failed, and reports why
		}

		transfer, done := plan(index, received)
		inFlight = append(inFlight, done)
		if err := engine.Submit(transfer); err != nil {
			return err
		}

		// The other direction may be waiting for these, so they must not wait for it.
		if len(receive) == 0 || index == l.blockCount()-1 {
			if err := engine.Finish(); err != nil {
				return err
			}
		}

		for len(inFlight) > engine.Unfinished() {
			send <- inFlight[0]
			inFlight = inFlight[1:]
		}
	}

	return nil
}
