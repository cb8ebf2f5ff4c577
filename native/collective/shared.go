package collective

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/rendezvous"
)

const (
	// Data moves in chunks, so the file stays near this size whatever is reduced.
	sharedFloats = 1 << 20
	minChunk     = 256
	maxChunk     = 1 << 16

	maxYields = 100

	futexWait, futexWake = 0, 1
)

// sharedMedium is a file that the ranks of one node map.
type sharedMedium struct {
	rank, size  int
	chunk       int
	memory      []byte
	arrived     *atomic.Uint32
	generation  *atomic.Uint32
	progress    []atomic.Uint32 // barriers that each rank has reached, to name those that are missing
	inputs, sum []float32
}

func openShared(ctx context.Context, store *rendezvous.Client, dir string) (medium, error) {
	t := &sharedMedium{rank: store.Rank(), size: store.Size()}
	t.chunk = min(max(sharedFloats/t.size, minChunk), maxChunk)
	words := 2 + t.size + (t.size+1)*t.chunk
	path := filepath.Join(dir, "collective")
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// Blocks are reserved now, because a full file system would otherwise be a SIGBUS later.
	if err = unix.Fallocate(int(file.Fd()), 0, 0, int64(4*words)); errors.Is(err, unix.EOPNOTSUPP) {
		err = file.Truncate(int64(4 * words))
	}
	if err == nil {
		t.memory, err = unix.Mmap(int(file.Fd()), 0, 4*words, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		return nil, fmt.Errorf("shared memory at %s: %w; set GORUN_TMPDIR to a place with room", path, err)
	}
	counters := unsafe.Slice((*atomic.Uint32)(unsafe.Pointer(&t.memory[0])), 2+t.size)
	t.arrived, t.generation, t.progress = &counters[0], &counters[1], counters[2:]
	floats := unsafe.Slice((*float32)(unsafe.Pointer(&t.memory[4*len(counters)])), (t.size+1)*t.chunk)
	t.sum, t.inputs = floats[:t.chunk], floats[t.chunk:]

	// Once all have it open, the name is free for another communicator.
	err = store.Barrier(ctx, "collective/mapped")
	if err == nil && t.rank == 0 {
		err = os.Remove(path)
	}
	if err == nil {
		err = store.Barrier(ctx, "collective/unlinked")
	}
	if err != nil {
		return nil, errors.Join(err, t.close())
	}
	return t, nil
}

// publish returns once every rank's chunk is among the inputs. A barrier must follow their use.
func (t *sharedMedium) publish(send cuda.Buffer[float32], from int) (count int, err error) {
	count = min(t.chunk, send.Len-from)
	if err := send.Slice(from, from+count).Read(t.inputs[t.rank*t.chunk:][:count]); err != nil {
		return 0, err
	}
	return count, t.barrier()
}

func (t *sharedMedium) exchange(send cuda.Buffer[float32], see func(peer, from int, values []float32)) error {
	for from := 0; from < send.Len; from += t.chunk {
		count, err := t.publish(send, from)
		if err != nil {
			return err
		}
		for peer := range t.size {
			see(peer, from, t.inputs[peer*t.chunk:][:count])
		}
		if err := t.barrier(); err != nil {
			return err
		}
	}
	return nil
}

// allReduce has each rank sum only its own part, where an exchange would have all sum everything.
func (t *sharedMedium) allReduce(send, receive cuda.Buffer[float32]) error {
	for from := 0; from < send.Len; from += t.chunk {
		count, err := t.publish(send, from)
		if err != nil {
			return err
		}
		first := count * t.rank / t.size
		part := t.sum[first : count*(t.rank+1)/t.size]
		clear(part)
		for peer := range t.size {
			for i, value := range t.inputs[peer*t.chunk+first:][:len(part)] {
				part[i] += value
			}
		}
		if err := t.barrier(); err != nil {
			return err
		}
		if err := receive.Slice(from, from+count).Upload(t.sum[:count]); err != nil {
			return err
		}
	}
	return nil
}

func (t *sharedMedium) barrier() error {
	generation := t.generation.Load()
	t.progress[t.rank].Store(generation + 1)
	if int(t.arrived.Add(1)) == t.size {
		t.arrived.Store(0)
		t.generation.Add(1)
		t.futex(futexWake, math.MaxInt32, nil)
		return nil
	}
	// Waking from a futex takes far longer than a peer that is only just behind.
	for yields := 0; yields < maxYields && t.generation.Load() == generation; yields++ {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	}
	// Counting short waits, not reading a clock, lets a suspended job go on.
	interval := unix.NsecToTimespec(int64(time.Second))
	for waits := 0; t.generation.Load() == generation; {
		if waits == int(rendezvous.DefaultTimeout/time.Second) {
			return fmt.Errorf("a collective: %s did not come within %s", rendezvous.NameRanks(t.behind(generation)), rendezvous.DefaultTimeout)
		}
		if t.futex(futexWait, generation, &interval) == unix.ETIMEDOUT {
			waits++
		}
	}
	return nil
}

func (t *sharedMedium) futex(op uintptr, value uint32, timeout *unix.Timespec) unix.Errno {
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(t.generation)), op, uintptr(value),
		uintptr(unsafe.Pointer(timeout)), 0, 0)
	return errno
}

func (t *sharedMedium) behind(generation uint32) (ranks []int) {
	for rank := range t.progress {
		if t.progress[rank].Load() == generation {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

func (t *sharedMedium) close() error { return unix.Munmap(t.memory) }
