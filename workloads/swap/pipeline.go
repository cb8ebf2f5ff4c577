package swap

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/workloads/synthetic"
)

// directions is a set of the ways in which blocks cross the bus.
type directions int

const (
	toHost directions = 1 << iota
	toDevice
)

// pipeline passes every block of the device's set through the pinned window, which is divided into
// slots of one block each. A slot goes through three stages, and is then free again:
//
//  1. A block is copied out of the device into it.
//  2. A worker thread moves data between it and the rest of host memory.
//  3. It is copied into the device.
//
// The stages run at once, on different slots. Only the rank's own thread calls the driver.
type pipeline struct {
	gpu       *synthetic.Device
	deviceSet cuda.Buffer[uint32]
	blockLen  int // in words
	slots     []*slot
	outStream cuda.Stream
	inStream  cuda.Stream

	// Both channels have room for every slot, so sending never blocks.
	toWorkers   chan *slot
	fromWorkers chan *slot
	workers     sync.WaitGroup
}

// A slot is one block's worth of the window.
type slot struct {
	words    cuda.Host[uint32]
	copied   cuda.Event  // marks the end of its latest copy, in either direction
	block    int         // the block that it is carrying
	hostWork func(*slot) // what a worker does with it
}

func newPipeline(gpu *synthetic.Device, size sizes, threads int) (*pipeline, error) {
	slotCount := size.window / size.block
	p := &pipeline{
		gpu:         gpu,
		blockLen:    size.block / wordBytes,
		toWorkers:   make(chan *slot, slotCount),
		fromWorkers: make(chan *slot, slotCount),
	}

	var err error
	p.deviceSet, err = cuda.Alloc[uint32](gpu.Context, size.set/wordBytes)
	if err != nil {
		return nil, err
	}

	p.outStream, err = gpu.NewStream()
	if err != nil {
		return nil, err
	}

	p.inStream, err = gpu.NewStream()
	if err != nil {
		return nil, err
	}

	p.slots, err = newSlots(gpu.Context, slotCount, p.blockLen)
	if err != nil {
		return nil, err
	}

	for range threads {
		p.workers.Go(p.work)
	}

	return p, nil
}

// newSlots allocates the window.
func newSlots(gpu *cuda.Context, count, blockLen int) ([]*slot, error) {
	window, err := cuda.Pinned[uint32](gpu, count*blockLen)
	if err != nil {
		return nil, err
	}

	const timed = false
	events, err := gpu.NewEvents(count, timed)
	if err != nil {
		return nil, err
	}

	slots := make([]*slot, count)
	for i := range slots {
		slots[i] = &slot{words: window[i*blockLen : (i+1)*blockLen], copied: events[i]}
	}

	return slots, nil
}

// work is a worker thread's loop.
func (p *pipeline) work() {
	for s := range p.toWorkers {
		s.hostWork(s)
		p.fromWorkers <- s
	}
}

// close waits for the workers, which must be done with the window before it is freed.
func (p *pipeline) close() error {
	close(p.toWorkers)
	p.workers.Wait()

	return nil
}

func (p *pipeline) blockCount() int {
	return p.deviceSet.Len / p.blockLen
}

// deviceBlock returns the part of the device's set that a slot is carrying.
func (p *pipeline) deviceBlock(s *slot) cuda.Buffer[uint32] {
	return p.deviceSet.Slice(s.block*p.blockLen, (s.block+1)*p.blockLen)
}

// run passes every block through a slot, and returns once all have arrived. It leaves out the copy
// in any direction that is not asked for. hostWork is the second stage.
func (p *pipeline) run(ways directions, hostWork func(*slot)) error {
	current := pass{pipeline: p, ways: ways, hostWork: hostWork, free: slices.Clone(p.slots)}

	for !current.isDone() {
		if err := current.advance(); err != nil {
			return err
		}

		// Let the workers have this CPU, in case the machine has no other.
		_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	}

	return nil
}

// pass is the state of one call of run. A slot that is in none of its lists is with the workers.
type pass struct {
	*pipeline
	ways     directions
	hostWork func(*slot)

	nextBlock  int
	free       []*slot
	copyingOut []*slot // in the order of their stream
	copyingIn  []*slot // likewise
}

func (p *pass) isDone() bool {
	return p.nextBlock == p.blockCount() && len(p.free) == len(p.slots)
}

// advance moves on every slot that has finished a stage. It never waits.
func (p *pass) advance() error {
	if err := p.startBlocks(); err != nil {
		return err
	}
	if err := p.collectFromWorkers(); err != nil {
		return err
	}

	if err := takeCopied(&p.copyingOut, p.handToWorkers); err != nil {
		return err
	}

	return takeCopied(&p.copyingIn, p.release)
}

// startBlocks gives each free slot the next block. It takes the most recently freed slot first,
// because that one is the most likely to be in the CPU's cache.
func (p *pass) startBlocks() error {
	for p.nextBlock < p.blockCount() && len(p.free) > 0 {
		last := len(p.free) - 1
		s := p.free[last]
		p.free = p.free[:last]

		s.block = p.nextBlock
		s.hostWork = p.hostWork
		p.nextBlock++

		if p.ways&toHost == 0 {
			p.handToWorkers(s)

			continue
		}

		copyOut := func() error { return cuda.CopyOut(p.gpu.Context, s.words, p.deviceBlock(s)) }
		if err := p.gpu.On(p.outStream, copyOut, s.copied.Record); err != nil {
			return err
		}
		p.copyingOut = append(p.copyingOut, s)
	}

	return nil
}

// collectFromWorkers starts the copy to the device of each slot that the workers have finished.
func (p *pass) collectFromWorkers() error {
	for range len(p.fromWorkers) {
		s := <-p.fromWorkers
		if p.ways&toDevice == 0 {
			p.release(s)

			continue
		}

		copyIn := func() error { return cuda.CopyIn(p.gpu.Context, p.deviceBlock(s), s.words) }
		if err := p.gpu.On(p.inStream, copyIn, s.copied.Record); err != nil {
			return err
		}
		p.copyingIn = append(p.copyingIn, s)
	}

	return nil
}

func (p *pass) handToWorkers(s *slot) {
	p.toWorkers <- s
}

func (p *pass) release(s *slot) {
	p.free = append(p.free, s)
}

// takeCopied removes from the front of the queue each slot whose copy has ended, and passes it to next.
func takeCopied(queue *[]*slot, next func(*slot)) error {
	for len(*queue) > 0 {
		oldest := (*queue)[0]

		reached, err := oldest.copied.Reached()
		if err != nil || !reached {
			return err
		}

		*queue = (*queue)[1:]
		next(oldest)
	}

	return nil
}
