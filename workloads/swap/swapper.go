package swap

import (
	"context"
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

// hostBlock is where one block of a set is kept while it is off the device.
type hostBlock struct {
	words  cuda.Host[uint32]
	pinned bool
}

// swapper holds the two working sets, 0 and 1. A set's number is also the seed of its data.
type swapper struct {
	gpu      *synthetic.Device
	pipeline *pipeline

	resident    int         // the set that is on the device
	evicted     []hostBlock // the other set
	spare       []hostBlock // where the serial case evicts to; nil if that case does not run
	pinnedBytes int

	increment  cuda.Replay // adds one to every word of the resident set
	increments [2]uint32   // how often each set has been incremented
}

func newSwapper(gpu *synthetic.Device, rank *plugins.Rank) (*swapper, error) {
	size := sizesOf(rank.Params)

	threads := rank.Params.Int("threads")
	if threads == 0 {
		threads = max(1, shareOfCPUs(rank.LocalSize)-1) // one is left to drive the device
	}

	blocks, err := newPipeline(gpu, size, threads)
	if err != nil {
		return nil, err
	}
	rank.Defer(blocks.close)

	pinnedBlocks := min(rank.Params.Int("keep"), size.set) / size.block
	s := &swapper{gpu: gpu, pipeline: blocks, pinnedBytes: size.window + pinnedBlocks*size.block}

	s.evicted, err = s.newHostBlocks(pinnedBlocks)
	if err != nil {
		return nil, err
	}

	if slices.Contains(rank.Cases, serialCase) {
		s.spare, err = s.newHostBlocks(0)
		if err != nil {
			return nil, err
		}
	}

	var launch cuda.Sequence
	gpu.Increment(&launch, blocks.deviceSet)
	s.increment, err = gpu.Prepare(&launch)

	return s, err
}

// shareOfCPUs returns how many CPUs one of the node's ranks may use. It divides the launcher's CPUs
// and not its own, because a rank that is bound to CPUs has only its share already.
func shareOfCPUs(ranks int) int {
	var launcherCPUs unix.CPUSet
	if unix.SchedGetaffinity(os.Getppid(), &launcherCPUs) != nil {
		return runtime.GOMAXPROCS(0) / ranks
	}

	return min(runtime.GOMAXPROCS(0), launcherCPUs.Count()/ranks)
}

// newHostBlocks allocates room for one set. It spreads the pinned blocks evenly among the rest, so
// that the bus can carry those while the host is busy copying the pageable ones.
func (s *swapper) newHostBlocks(pinnedCount int) ([]hostBlock, error) {
	count := s.pipeline.blockCount()
	blockLen := s.pipeline.blockLen

	var pinned, pageable cuda.Host[uint32]
	var err error
	if pinnedCount > 0 {
		pinned, err = cuda.Pinned[uint32](s.gpu.Context, pinnedCount*blockLen)
		if err != nil {
			return nil, err
		}
	}
	if pinnedCount < count {
		pageable, err = cuda.Pageable[uint32](s.gpu.Context, (count-pinnedCount)*blockLen)
		if err != nil {
			return nil, err
		}
	}

	blocks := make([]hostBlock, count)
	for i := range blocks {
		pinnedBefore := i * pinnedCount / count
		pinnedAfter := (i + 1) * pinnedCount / count

		if pinnedAfter > pinnedBefore {
			blocks[i] = hostBlock{words: pinned[:blockLen], pinned: true}
			pinned = pinned[blockLen:]
		} else {
			blocks[i] = hostBlock{words: pageable[:blockLen]}
			pageable = pageable[blockLen:]
		}
	}

	return blocks, nil
}

// fillSets puts set 1 on the host, and set 0 on the device.
func (s *swapper) fillSets() error {
	if err := s.fillDevice(1); err != nil {
		return err
	}
	if err := s.evict(s.evicted); err != nil {
		return err
	}

	return s.fillDevice(0)
}

func (s *swapper) fillDevice(set int) error {
	if err := s.gpu.Fill(s.pipeline.deviceSet, set); err != nil {
		return err
	}

	return s.gpu.Synchronize()
}

// evict copies the set on the device to the host.
func (s *swapper) evict(to []hostBlock) error {
	return s.pipeline.run(toHost, func(slot *slot) {
		copy(to[slot.block].words, slot.words)
	})
}

// fetch copies a set from the host to the device.
func (s *swapper) fetch(from []hostBlock) error {
	return s.pipeline.run(toDevice, func(slot *slot) {
		copy(slot.words, from[slot.block].words)
	})
}

// A switchMethod makes the two sets change places. It reads the time from the step.
type switchMethod func(*plugins.Step) (switchTimes, error)

// switchSerially evicts one whole set, and then fetches the other.
func (s *swapper) switchSerially(step *plugins.Step) (switchTimes, error) {
	if err := s.evict(s.spare); err != nil {
		return switchTimes{}, err
	}
	evicting := step.Elapsed().Seconds()

	if err := s.fetch(s.evicted); err != nil {
		return switchTimes{}, err
	}
	s.evicted, s.spare = s.spare, s.evicted

	return switchTimes{out: evicting, in: step.Elapsed().Seconds() - evicting}, nil
}

// switchInDuplex uses both directions of the bus at once, and needs no spare room on either side. A
// block comes out into a slot, changes places there with the other set's block, and the slot goes back in.
func (s *swapper) switchInDuplex(step *plugins.Step) (switchTimes, error) {
	err := s.pipeline.run(toHost|toDevice, func(slot *slot) {
		stored := &s.evicted[slot.block]
		if stored.pinned {
			slot.words, stored.words = stored.words, slot.words // both are pinned, so no data need move
		} else {
			hostcopy.Exchange(slot.words, stored.words)
		}
	})
	seconds := step.Elapsed().Seconds()

	return switchTimes{out: seconds, in: seconds}, err
}

// restorePinnedBlocks moves the evicted set back into the pinned blocks, if the serial case has left
// those among the spare ones.
func (s *swapper) restorePinnedBlocks() error {
	for i, spare := range s.spare {
		if spare.pinned {
			copy(spare.words, s.evicted[i].words)
			s.evicted[i], s.spare[i] = spare, s.evicted[i]
		}
	}

	return nil
}

// caseOf makes a case of one way to switch. The align functions run before each batch of steps.
func (s *swapper) caseOf(method switchMethod, align ...func() error) plugins.Case {
	return plugins.Case{
		Align:  func() error { return cuda.InOrder(align...) },
		Step:   func(step *plugins.Step) error { return s.step(method, step) },
		Verify: func(context.Context) error { return s.verify(method) },
	}
}

// step switches, and then changes every word of the new set, so that a stale copy of it is wrong.
func (s *swapper) step(method switchMethod, step *plugins.Step) error {
	busy, err := method(step)
	if err != nil {
		return err
	}
	recordSwitch(step, s.pipeline.deviceSet.Len, busy, s.pinnedBytes)
	step.EndPhase("switch")

	s.resident = 1 - s.resident
	s.increments[s.resident]++

	err = cuda.InOrder(s.increment, s.gpu.Synchronize)
	step.EndPhase(plugins.Compute)

	return err
}

// verify checks both sets on the device, with one more switch in between.
func (s *swapper) verify(method switchMethod) error {
	if err := s.checkResident(); err != nil {
		return err
	}

	if _, err := method(&plugins.Step{}); err != nil {
		return err
	}
	s.resident = 1 - s.resident

	return s.checkResident()
}

func (s *swapper) checkResident() error {
	name := fmt.Sprint("working set ", s.resident)

	return s.gpu.Check(name, s.pipeline.deviceSet, s.resident, s.increments[s.resident])
}
