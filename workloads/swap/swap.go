// Package swap is the workload in which two working sets take turns in one budget of device memory.
//
// Each block is in one place only, on the device or in pageable host memory, and passes between
// them through a small pinned window. All allocations are plain: nothing is oversubscribed.
package swap

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/hostcopy"
	"github.com/gorun/gorun/native/kernels"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/workloads/synthetic"
)

const (
	mostBlocks = 1 << 20
	mostSlots  = 4096
)

// Workload compares two ways to switch, with what the bus could do.
var Workload = plugins.Workload{
	Name:    "swap",
	Summary: "Two working sets take turns on the device: evict then fetch (serial), or both at once (duplex).",
	Cases:   []string{"ceiling", "serial", "duplex"},
	Params: []plugins.Param{
		plugins.Size("set", 8<<30, "bytes of each working set, and so of device memory").Range(1<<20, 1<<40).OnCPU(16 << 20),
		plugins.Size("window", 256<<20, "bytes of pinned memory").Range(128<<10, 16<<30).OnCPU(2 << 20),
		plugins.Size("block", 8<<20, "bytes that move at a time").Range(64<<10, 1<<30).OnCPU(256 << 10),
		plugins.Int("threads", 0, "threads that move blocks between the window and pageable memory; 0 is all but one of the rank's share of the CPUs").Range(0, 256),
	},
	Plan:  plan,
	Setup: setup,
}

func plan(job plugins.Job) (plugins.Plan, error) {
	block := synthetic.RoundUp(job.Params.Int("block"), 4096)
	set, window := synthetic.RoundUp(job.Params.Int("set"), block), job.Params.Int("window")/block*block
	if window < 2*block {
		return plugins.Plan{}, errors.New("--window must hold at least two blocks; raise it, or lower --block")
	} else if set/block > mostBlocks || window/block > mostSlots {
		return plugins.Plan{}, fmt.Errorf("a set may have %d blocks and the window %d; raise --block", mostBlocks, mostSlots)
	}
	host, device := set+window, set
	if slices.Contains(job.Cases, "serial") {
		host += set // between the eviction and the fetch both sets are there
	}
	if slices.Contains(job.Cases, "ceiling") {
		device += window
	}
	if job.OnCPU {
		host += device
	}
	var machine unix.Sysinfo_t
	if host *= job.WorldSize / job.Nodes; unix.Sysinfo(&machine) == nil && uint64(host) > machine.Totalram*uint64(machine.Unit)/10*9 {
		return plugins.Plan{}, fmt.Errorf("its %d MiB of host memory cannot fit in this machine's %d; lower --set", host>>20, machine.Totalram*uint64(machine.Unit)>>20)
	}
	return plugins.Plan{Params: plugins.Params{"set": fmt.Sprint(set), "window": fmt.Sprint(window), "block": fmt.Sprint(block)}, DeviceBytes: int64(device)}, nil
}

// swapper holds the two sets. A set's seed is its index.
type swapper struct {
	*pump
	// away holds the set that is not on the device; spare is where the serial case evicts to.
	away, spare cuda.Host[uint32]
	work        cuda.Replay
	resident    int
	turns       [2]uint32
}

func setup(_ context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
	gpu, err := synthetic.Open(rank)
	if err != nil {
		return nil, err
	}
	p, s := rank.Params, &swapper{}
	threads := p.Int("threads")
	if threads == 0 {
		threads = max(1, runtime.GOMAXPROCS(0)/rank.LocalSize-1)
	}
	if s.pump, err = newPump(gpu, p.Int("set")/4, p.Int("window")/4, p.Int("block")/4, threads); err != nil {
		return nil, err
	}
	rank.Defer(s.pump.close)
	if s.away, err = cuda.Pageable[uint32](gpu.Context, s.budget.Len); err == nil && slices.Contains(rank.Cases, "serial") {
		s.spare, err = cuda.Pageable[uint32](gpu.Context, s.budget.Len)
	}
	if err != nil {
		return nil, err
	}
	var launch cuda.Sequence
	gpu.Increment(&launch, s.budget)
	if s.work, err = gpu.Prepare(&launch); err != nil {
		return nil, err
	}
	cases := map[string]plugins.Case{"serial": s.caseOf(s.serial), "duplex": s.caseOf(s.duplex)}
	if slices.Contains(rank.Cases, "ceiling") {
		if cases["ceiling"], err = s.ceiling(); err != nil {
			return nil, err
		}
	}
	return cases, cuda.InOrder(
		func() error { return gpu.Fill(s.budget, 1) }, gpu.Synchronize, func() error { return s.evict(s.away) },
		func() error { return gpu.Fill(s.budget, 0) }, gpu.Synchronize)
}

func (s *swapper) evict(to []uint32) error {
	return s.run(outward, func(from int, slot []uint32) { copy(to[from:], slot) })
}

// times are how long each direction was busy, in seconds.
type times struct{ out, in float64 }

func (s *swapper) serial(step *plugins.Step) (times, error) {
	if err := s.evict(s.spare); err != nil {
		return times{}, err
	}
	out := step.Elapsed().Seconds()
	err := s.run(inward, func(from int, slot []uint32) { copy(slot, s.away[from:]) })
	s.away, s.spare = s.spare, s.away
	return times{out, step.Elapsed().Seconds() - out}, err
}

// duplex needs no spare room on either side: a block comes out to a slot, changes places there with
// the other set's, and the slot goes back in.
func (s *swapper) duplex(step *plugins.Step) (times, error) {
	err := s.run(outward|inward, func(from int, slot []uint32) { hostcopy.Exchange(slot, s.away[from:]) })
	took := step.Elapsed().Seconds()
	return times{took, took}, err
}

// caseOf makes a step of a switch and then a turn of work, which changes every word so that a stale copy is wrong.
func (s *swapper) caseOf(change func(*plugins.Step) (times, error)) plugins.Case {
	check := func() error {
		return s.Check(fmt.Sprint("working set ", s.resident), s.budget, s.resident, s.turns[s.resident])
	}
	return plugins.Case{
		Step: func(step *plugins.Step) error {
			busy, err := change(step)
			if err != nil {
				return err
			}
			s.record(step, busy)
			step.EndPhase("switch")
			s.resident = 1 - s.resident
			s.turns[s.resident]++
			defer step.EndPhase(plugins.Compute)
			return cuda.InOrder(s.work, s.Synchronize)
		},
		Verify: func(context.Context) error {
			return cuda.InOrder(check, func() error {
				_, err := change(&plugins.Step{})
				s.resident = 1 - s.resident
				return err
			}, check)
		},
	}
}

func (s *swapper) record(step *plugins.Step, busy times) {
	took, gigabytes := step.Elapsed().Seconds(), 4*float64(s.budget.Len)/1e9
	step.Record("switch", "ms", 1e3*took)
	step.Record("out", "GB/s", gigabytes/busy.out)
	step.Record("in", "GB/s", gigabytes/busy.in)
	step.Record("two-way", "GB/s", 2*gigabytes/took)
	step.Record("pinned", "MiB", float64(4*len(s.window))/(1<<20))
}

// ceiling moves as many bytes as a switch does, both ways at once, in copies of half the window that
// the host never touches.
func (s *swapper) ceiling() (plugins.Case, error) {
	const inSeed, outSeed = 2, 3
	var err error
	half := min(len(s.window)/2, s.budget.Len)
	source, target := s.window[:half], s.window[half:2*half]
	arriving, leaving := cuda.Allocate[uint32](s.Context, half, &err), cuda.Allocate[uint32](s.Context, half, &err)
	return plugins.Case{
		Align: func() error {
			for i := range source {
				source[i], target[i] = kernels.Pattern(i, inSeed), 0
			}
			return errors.Join(s.Fill(arriving, outSeed), s.Fill(leaving, outSeed), s.Synchronize())
		},
		Step: func(step *plugins.Step) (err error) {
			for left := s.budget.Len; left > 0 && err == nil; left -= half {
				count := min(half, left)
				err = errors.Join(
					s.On(s.in, func() error { return cuda.CopyIn(s.Context, arriving, source[:count]) }),
					s.On(s.out, func() error { return cuda.CopyOut(s.Context, target, leaving.Slice(0, count)) }))
			}
			err = errors.Join(err, s.On(s.in, s.Synchronize), s.On(s.out, s.Synchronize))
			took := step.Elapsed().Seconds()
			s.record(step, times{took, took})
			return err
		},
		Verify: func(context.Context) error {
			return errors.Join(s.Check("the copy on the device", arriving, inSeed, 0), synthetic.CheckHost("the copy on the host", target, outSeed))
		},
	}, err
}
