package collective

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/rendezvous"
)

const (
	// Data moves in chunks, so the shared file holds about this many floats whatever the size of a collective.
	sharedFloats = 1 << 20
	minChunkLen  = 256
	counterBytes = 4
)

// sharedMemory is a file that all ranks of one node map. It holds a barrier's counters, then one
// chunk for a sum, and then one chunk for each rank's input.
type sharedMemory struct {
	rank     int
	size     int
	chunkLen int

	mapping []byte
	barrier barrier
	sum     []float32
	inputs  []float32
}

func openSharedMemory(ctx context.Context, store *rendezvous.Client, dir string) (*sharedMemory, error) {
	size := store.Size()
	chunkLen := min(max(sharedFloats/size, minChunkLen), maxChunkLen)
	counterCount := barrierCounters(size)
	floatCount := (1 + size) * chunkLen

	path := filepath.Join(dir, "collective")
	mapping, err := mapFile(path, counterBytes*counterCount+floatBytes*floatCount)
	if err != nil {
		return nil, fmt.Errorf("shared memory at %s: %w; set GORUN_TMPDIR to a place with room", path, err)
	}

	counters := unsafe.Slice((*atomic.Uint32)(unsafe.Pointer(&mapping[0])), counterCount)
	floats := unsafe.Slice((*float32)(unsafe.Pointer(&mapping[counterBytes*counterCount])), floatCount)
	m := &sharedMemory{
		rank:     store.Rank(),
		size:     size,
		chunkLen: chunkLen,
		mapping:  mapping,
		barrier:  newBarrier(counters, store.Rank()),
		sum:      floats[:chunkLen],
		inputs:   floats[chunkLen:],
	}

	if err := removeOnceMapped(ctx, store, path); err != nil {
		return nil, errors.Join(err, m.close())
	}

	return m, nil
}

// mapFile maps the file at this size, and creates it if no other rank has.
func mapFile(path string, bytes int) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	// Reserving the blocks now makes a full file system an error here, and not a SIGBUS later.
	err = unix.Fallocate(int(file.Fd()), 0, 0, int64(bytes))
	if errors.Is(err, unix.EOPNOTSUPP) {
		err = file.Truncate(int64(bytes))
	}
	if err != nil {
		return nil, err
	}

	return unix.Mmap(int(file.Fd()), 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

// removeOnceMapped removes the file after every rank has mapped it, so that another communicator
// can use the name.
func removeOnceMapped(ctx context.Context, store *rendezvous.Client, path string) error {
	if err := store.Barrier(ctx, "collective/mapped"); err != nil {
		return err
	}

	if store.Rank() == 0 {
		if err := os.Remove(path); err != nil {
			return err
		}
	}

	return store.Barrier(ctx, "collective/unlinked")
}

// input returns the first count floats of a rank's current chunk.
func (m *sharedMemory) input(rank, count int) []float32 {
	return m.inputs[rank*m.chunkLen:][:count]
}

// publish shares this rank's chunk at the offset, waits until every rank has shared its own, and
// returns the chunks' length. The caller must pass the barrier again once it has read them.
func (m *sharedMemory) publish(send cuda.Buffer[float32], offset int) (int, error) {
	count := min(m.chunkLen, send.Len-offset)
	if err := send.Slice(offset, offset+count).Read(m.input(m.rank, count)); err != nil {
		return 0, err
	}

	return count, m.barrier.wait()
}

func (m *sharedMemory) exchange(send cuda.Buffer[float32], visit chunkVisitor) error {
	for offset := 0; offset < send.Len; offset += m.chunkLen {
		count, err := m.publish(send, offset)
		if err != nil {
			return err
		}

		for peer := range m.size {
			visit(peer, offset, m.input(peer, count))
		}

		if err := m.barrier.wait(); err != nil {
			return err
		}
	}

	return nil
}

// allReduce is faster than an exchange, because each rank sums only its own part of each chunk.
func (m *sharedMemory) allReduce(send, receive cuda.Buffer[float32]) error {
	for offset := 0; offset < send.Len; offset += m.chunkLen {
		count, err := m.publish(send, offset)
		if err != nil {
			return err
		}

		m.sumOwnPart(count)
		if err := m.barrier.wait(); err != nil {
			return err
		}

		if err := receive.Slice(offset, offset+count).Upload(m.sum[:count]); err != nil {
			return err
		}
	}

	return nil
}

// sumOwnPart adds up this rank's part of every rank's input, which has count floats.
func (m *sharedMemory) sumOwnPart(count int) {
	start := count * m.rank / m.size
	end := count * (m.rank + 1) / m.size

	sum := m.sum[start:end]
	clear(sum)
	for peer := range m.size {
		values := m.input(peer, count)[start:][:len(sum)] // of a known length, so the loop needs no bounds check
		for i, value := range values {
			sum[i] += value
		}
	}
}

func (m *sharedMemory) close() error {
	return unix.Munmap(m.mapping)
}
