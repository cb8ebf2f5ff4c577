package swap

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/workloads/synthetic"
)

// directions says which copies a block gets.
type directions int

const (
	outward directions = 1 << iota
	inward
)

// pump passes every block of the budget through the window. A slot goes round: it is free, takes
// a block from the device, is with a thread of the host's, and is copied to the device. All three
// stages run at once, on different slots. Only the rank's own thread calls the driver.
type pump struct {
	*synthetic.Device
	budget   cuda.Buffer[uint32]
	out, in  cuda.Stream
	slots    []*slot
	blockLen int

	toHost, fromHost chan *slot
	threads          sync.WaitGroup
}

type slot struct {
	words  cuda.Host[uint32]
	copied cuda.Event
	block  int
	move   func(*slot)
}

func newPump(gpu *synthetic.Device, budgetLen, windowLen, blockLen, threads int) (p *pump, err error) {
	count := windowLen / blockLen
	p = &pump{Device: gpu, blockLen: blockLen, toHost: make(chan *slot, count), fromHost: make(chan *slot, count)}
	var events []cuda.Event
	var window cuda.Host[uint32]
	err = cuda.InOrder(
		func() (err error) { p.budget, err = cuda.Alloc[uint32](gpu.Context, budgetLen); return err },
		func() (err error) { window, err = cuda.Pinned[uint32](gpu.Context, windowLen); return err },
		func() (err error) { p.out, err = gpu.NewStream(); return err },
		func() (err error) { p.in, err = gpu.NewStream(); return err },
		func() (err error) { events, err = gpu.NewEvents(count, false); return err })
	if err != nil {
		return nil, err
	}
	for i, event := range events {
		p.slots = append(p.slots, &slot{words: window[i*blockLen : (i+1)*blockLen], copied: event})
	}
	for range threads {
		p.threads.Go(func() {
			for s := range p.toHost {
				s.move(s)
				p.fromHost <- s
			}
		})
	}
	return p, nil
}

// close waits for the threads, which must be done with the window before it is freed.
func (p *pump) close() error {
	close(p.toHost)
	p.threads.Wait()
	return nil
}

// run passes each block through a slot, and has move do the host's part.
func (p *pump) run(way directions, move func(*slot)) error {
	free := append([]*slot{}, p.slots...)
	var leaving, arriving []*slot // each in its stream's order
	block := func(s *slot) cuda.Buffer[uint32] { return p.budget.Slice(s.block*p.blockLen, (s.block+1)*p.blockLen) }
	for next, blocks := 0, p.budget.Len/p.blockLen; next < blocks || len(free) < len(p.slots); yield() {
		for ; next < blocks && len(free) > 0; next++ {
			s := free[len(free)-1]
			if free, s.block, s.move = free[:len(free)-1], next, move; way&outward == 0 {
				p.toHost <- s
			} else if err := p.On(p.out, func() error { return cuda.CopyOut(p.Context, s.words, block(s)) }, s.copied.Record); err != nil {
				return err
			} else {
				leaving = append(leaving, s)
			}
		}
		for range len(p.fromHost) {
			if s := <-p.fromHost; way&inward == 0 {
				free = append(free, s)
			} else if err := p.On(p.in, func() error { return cuda.CopyIn(p.Context, block(s), s.words) }, s.copied.Record); err != nil {
				return err
			} else {
				arriving = append(arriving, s)
			}
		}
		if err := passCopied(&leaving, func(s *slot) { p.toHost <- s }); err != nil {
			return err
		}
		if err := passCopied(&arriving, func(s *slot) { free = append(free, s) }); err != nil {
			return err
		}
	}
	return nil
}

func passCopied(queue *[]*slot, pass func(*slot)) error {
	for ; len(*queue) > 0; *queue = (*queue)[1:] {
		if reached, err := (*queue)[0].copied.Reached(); !reached {
			return err
		}
		pass((*queue)[0])
	}
	return nil
}

// yield lets the moving threads have this CPU, on a machine with no other.
func yield() { _, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
