package collective

import (
	"fmt"
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/rendezvous"
)

const (
	// A waiting rank yields this often before it sleeps, because waking up takes far longer than
	// a peer that is only just behind.
	yieldsBeforeSleeping = 100
	sleepInterval        = time.Second

	futexWait = 0
	futexWake = 1
)

// barrier makes the ranks of one node wait for one another, through counters in shared memory.
type barrier struct {
	rank       int
	arrived    *atomic.Uint32  // how many ranks are waiting now
	generation *atomic.Uint32  // how many times all have passed
	reached    []atomic.Uint32 // how many times each rank has arrived, so that a timeout can name the missing
}

// barrierCounters returns how many counters a barrier of this many ranks needs.
func barrierCounters(ranks int) int {
	return 2 + ranks
}

// newBarrier returns one rank's view of the shared counters, which must start at zero.
func newBarrier(counters []atomic.Uint32, rank int) barrier {
	return barrier{rank: rank, arrived: &counters[0], generation: &counters[1], reached: counters[2:]}
}

// wait returns once every rank has called it.
func (b *barrier) wait() error {
	generation := b.generation.Load()
	b.reached[b.rank].Store(generation + 1)

	isLast := int(b.arrived.Add(1)) == len(b.reached)
	if isLast {
		b.arrived.Store(0)
		b.generation.Add(1)
		b.futex(futexWake, math.MaxInt32, nil)

		return nil
	}

	for range yieldsBeforeSleeping {
		if b.generation.Load() != generation {
			return nil
		}
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	}

	return b.sleepThrough(generation)
}

// sleepThrough sleeps until the generation has passed. It counts short sleeps and reads no clock,
// so the time that a job spends suspended does not count towards the timeout.
func (b *barrier) sleepThrough(generation uint32) error {
	interval := unix.NsecToTimespec(int64(sleepInterval))

	var slept time.Duration
	for b.generation.Load() == generation {
		if slept >= rendezvous.DefaultTimeout {
			return fmt.Errorf("a collective: %s did not come within %s",
				rendezvous.NameRanks(b.missing(generation)), rendezvous.DefaultTimeout)
		}

		if b.futex(futexWait, generation, &interval) == unix.ETIMEDOUT {
			slept += sleepInterval
		}
	}

	return nil
}

// futex waits on the generation counter, or wakes the ranks that wait on it.
func (b *barrier) futex(operation uintptr, value uint32, timeout *unix.Timespec) unix.Errno {
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(b.generation)), operation, uintptr(value),
		uintptr(unsafe.Pointer(timeout)), 0, 0)

	return errno
}

// missing returns the ranks that have not arrived in this generation.
func (b *barrier) missing(generation uint32) []int {
	var ranks []int
	for rank := range b.reached {
		if b.reached[rank].Load() == generation {
			ranks = append(ranks, rank)
		}
	}

	return ranks
}
