// Package swap is the workload in which two working sets take turns in one budget of device memory.
//
// Each block is in one place only, on the device or on the host. There a few are kept pinned, and the
// rest pass through a small pinned window. All allocations are plain: nothing is oversubscribed.
package swap

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/hostcopy"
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
		plugins.Size("window", 32<<20, "bytes of pinned memory that blocks pass through; it is quickest if it fits in the CPU's cache").Range(128<<10, 16<<30).OnCPU(2 << 20),
		plugins.Size("block", 1<<20, "bytes that move at a time").Range(64<<10, 1<<30).OnCPU(256 << 10),
		plugins.Size("keep", 992<<20, "bytes of the absent set that stay in pinned memory besides, which duplex moves with no copy by the host").Range(0, 16<<30).OnCPU(2 << 20),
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
		host, device = host+2*min(ceilingCopy, set), device+2*min(ceilingCopy, set)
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

// home is where a block stays while it is off the device.
type home struct {
	words  cuda.Host[uint32]
	pinned bool
}

// swapper holds the two sets. A set's seed is its index.
type swapper struct {
	*pump
	// away holds the set that is not on the device; spare is where the serial case evicts to.
	away, spare []home
	pinnedBytes int
	freeCeiling func() error // while the ceiling has its buffers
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
		threads = max(1, shareOfCPUs(rank.LocalSize)-1)
	}
	if s.pump, err = newPump(gpu, p.Int("set")/4, p.Int("window")/4, p.Int("block")/4, threads); err != nil {
		return nil, err
	}
	rank.Defer(s.close)
	kept := min(p.Int("keep"), p.Int("set")) / p.Int("block")
	s.pinnedBytes = p.Int("window") + kept*p.Int("block")
	if s.away, err = s.newHomes(kept); err == nil && slices.Contains(rank.Cases, "serial") {
		s.spare, err = s.newHomes(0)
	}
	if err != nil {
		return nil, err
	}
	var launch cuda.Sequence
	gpu.Increment(&launch, s.budget)
	if s.work, err = gpu.Prepare(&launch); err != nil {
		return nil, err
	}
	cases := map[string]plugins.Case{"serial": s.caseOf(s.serial, s.leaveCeiling), "duplex": s.caseOf(s.duplex, s.leaveCeiling, s.rehome)}
	if slices.Contains(rank.Cases, "ceiling") {
		if cases["ceiling"], err = s.ceiling(); err != nil {
			return nil, err
		}
	}
	return cases, cuda.InOrder(
		func() error { return gpu.Fill(s.budget, 1) }, gpu.Synchronize, func() error { return s.evict(s.away) },
		func() error { return gpu.Fill(s.budget, 0) }, gpu.Synchronize)
}

// shareOfCPUs divides the launcher's CPUs, since a rank that is bound has only its share already.
func shareOfCPUs(ranks int) int {
	var launchers unix.CPUSet
	if unix.SchedGetaffinity(os.Getppid(), &launchers) != nil {
		return runtime.GOMAXPROCS(0) / ranks
	}
	return min(runtime.GOMAXPROCS(0), launchers.Count()/ranks)
}

// newHomes spreads the pinned ones evenly, so that the bus has them to carry while the host is busy with the rest.
func (s *swapper) newHomes(kept int) (homes []home, err error) {
	blocks, memory := s.budget.Len/s.blockLen, map[bool]cuda.Host[uint32]{}
	if kept > 0 {
		memory[true], err = cuda.Pinned[uint32](s.Context, kept*s.blockLen)
	}
	if kept < blocks && err == nil {
		memory[false], err = cuda.Pageable[uint32](s.Context, (blocks-kept)*s.blockLen)
	}
	for block := 0; block < blocks && err == nil; block++ {
		pinned := (block+1)*kept/blocks > block*kept/blocks
		homes, memory[pinned] = append(homes, home{memory[pinned][:s.blockLen], pinned}), memory[pinned][s.blockLen:]
	}
	return homes, err
}

func (s *swapper) evict(to []home) error {
	return s.run(outward, func(slot *slot) { copy(to[slot.block].words, slot.words) })
}

// rehome takes back the pinned homes that the serial case has left among the spares.
func (s *swapper) rehome() error {
	for block, spare := range s.spare {
		if spare.pinned {
			copy(spare.words, s.away[block].words)
			s.away[block], s.spare[block] = spare, s.away[block]
		}
	}
	return nil
}

// times are how long each direction was busy, in seconds.
type times struct{ out, in float64 }

func (s *swapper) serial(step *plugins.Step) (times, error) {
	if err := s.evict(s.spare); err != nil {
		return times{}, err
	}
	out := step.Elapsed().Seconds()
	err := s.run(inward, func(slot *slot) { copy(slot.words, s.away[slot.block].words) })
	s.away, s.spare = s.spare, s.away
	return times{out, step.Elapsed().Seconds() - out}, err
}

// duplex needs no spare room on either side: a block comes out to a slot, changes places there with
// the other set's, and the slot goes back in.
func (s *swapper) duplex(step *plugins.Step) (times, error) {
	err := s.run(outward|inward, func(slot *slot) {
		if home := &s.away[slot.block]; home.pinned {
			slot.words, home.words = home.words, slot.words
		} else {
			hostcopy.Exchange(slot.words, home.words)
		}
	})
	took := step.Elapsed().Seconds()
	return times{took, took}, err
}

// caseOf makes a step of a switch and then a turn of work, which changes every word so that a stale copy is wrong.
func (s *swapper) caseOf(change func(*plugins.Step) (times, error), align ...func() error) plugins.Case {
	check := func() error {
		return s.Check(fmt.Sprint("working set ", s.resident), s.budget, s.resident, s.turns[s.resident])
	}
	return plugins.Case{
		Align: func() error { return cuda.InOrder(align...) },
		Step: func(step *plugins.Step) error {
			busy, err := change(step)
			if err != nil {
				return err
			}
			s.record(step, busy, s.pinnedBytes)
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

func (s *swapper) record(step *plugins.Step, busy times, pinnedBytes int) {
	took, gigabytes := step.Elapsed().Seconds(), 4*float64(s.budget.Len)/1e9
	step.Record("switch", "ms", 1e3*took)
	step.Record("out", "GB/s", gigabytes/busy.out)
	step.Record("in", "GB/s", gigabytes/busy.in)
	step.Record("two-way", "GB/s", 2*gigabytes/took)
	step.Record("pinned", "MiB", float64(pinnedBytes)/(1<<20))
}
