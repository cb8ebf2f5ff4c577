package swap

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/workloads/synthetic"
)

// swapper holds the two working sets, 0 and 1. A set's number is also the seed of its data.
type swapper struct {
	gpu  *synthetic.Device
	link *link

	resident    int         // the set that is on the device
	evicted     []hostBlock // the other set
	spare       []hostBlock // where the serial case evicts to; nil if that case does not run
	vacant      []hostBlock // where the duplex case begins to evict to
	pinnedBytes int

	increment  cuda.Replay // adds one to every word of the resident set
	increments [2]uint32   // how often each set has been incremented
}

func newSwapper(gpu *synthetic.Device, rank *plugins.Rank) (*swapper, error) {
	size := sizesOf(rank.Params)

	bus, err := newLink(gpu.Context, rank, size)
	if err != nil {
		return nil, err
	}

	pinnedBlocks := min(rank.Params.Int("keep"), size.set) / size.block
	s := &swapper{gpu: gpu, link: bus, pinnedBytes: size.window + pinnedBlocks*size.block}

	s.evicted, err = s.newHostBlocks(bus.blockCount(), pinnedBlocks)
	if err != nil {
		return nil, err
	}

	s.vacant, err = s.newHostBlocks(size.lead()/size.block, 0)
	if err != nil {
		return nil, err
	}

	if slices.Contains(rank.Cases, serialCase) {
		s.spare, err = s.newHostBlocks(bus.blockCount(), 0)
		if err != nil {
			return nil, err
		}
	}

	var launch cuda.Sequence
	gpu.Increment(&launch, bus.deviceSet)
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

// newHostBlocks allocates so many blocks. It spreads the pinned blocks evenly among the rest, so
// that the bus can carry those while the host is busy copying the pageable ones.
func (s *swapper) newHostBlocks(count, pinnedCount int) ([]hostBlock, error) {
	blockLen := s.link.blockLen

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
	if err := s.link.evict(s.evicted); err != nil {
		return err
	}

	return s.fillDevice(0)
}

func (s *swapper) fillDevice(set int) error {
	if err := s.gpu.Fill(s.link.deviceSet, set); err != nil {
		return err
	}

	return s.gpu.Synchronize()
}

// A switchMethod makes the two sets change places. It reads the time from the step.
type switchMethod func(*plugins.Step) (switchTimes, error)

// switchSerially evicts one whole set, and then fetches the other.
func (s *swapper) switchSerially(step *plugins.Step) (switchTimes, error) {
	if err := s.link.evict(s.spare); err != nil {
		return switchTimes{}, err
	}
	evicting := step.Elapsed().Seconds()

	if err := s.link.fetch(s.evicted); err != nil {
		return switchTimes{}, err
	}
	s.evicted, s.spare = s.spare, s.evicted

	return switchTimes{out: evicting, in: step.Elapsed().Seconds() - evicting}, nil
}

// switchInDuplex uses both directions of the bus at once, and needs no room for a second set.
func (s *swapper) switchInDuplex(step *plugins.Step) (switchTimes, error) {
	err := s.link.exchange(s.evicted, s.vacant)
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
	recordSwitch(step, s.link.deviceSet.Len, busy, s.pinnedBytes)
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

	return s.gpu.Check(name, s.link.deviceSet, s.resident, s.increments[s.resident])
}
