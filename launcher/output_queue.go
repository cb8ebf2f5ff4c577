package launcher

import (
	"context"
	"io"
	"sync"
)

const (
	// A queue with backpressure makes writers wait when this many bytes are queued.
	queueBackpressureBytes = 64 << 10
	// A queue that must not block drops writes when this many bytes are queued.
	queueOverflowBytes = 16 << 20
)

// whenFull is what a write does if the reader has not kept up.
type whenFull int

const (
	waitForRoom whenFull = iota
	growQueue            // for writers that have only a bounded amount left
	dropWrite            // beyond queueOverflowBytes
)

// OutputQueue writes to a console from a goroutine of its own. A write to a pipe or a terminal cannot be
// interrupted, so whoever makes it is at the mercy of the reader: a pager, say, or a hung ssh. With a queue
// in between, the caller decides how long to wait. It is safe for concurrent use.
type OutputQueue struct {
	writer  io.Writer
	onError func(error)

	mu       sync.Mutex
	hasRoom  sync.Cond
	whenFull whenFull
	queued   []byte
	spare    []byte        // the last buffer that was written, for reuse
	drained  chan struct{} // nil while no goroutine is writing; closed when that goroutine is done
	err      error
}

// NewOutputQueue returns a queue whose Write never blocks. If 16 MiB are waiting for the reader, further
// writes are dropped until it takes them.
func NewOutputQueue(writer io.Writer) *OutputQueue {
	return newOutputQueue(writer, dropWrite, func(error) {})
}

func newOutputQueue(writer io.Writer, policy whenFull, onError func(error)) *OutputQueue {
	q := &OutputQueue{writer: writer, onError: onError, whenFull: policy}
	q.hasRoom.L = &q.mu

	return q
}

// Write queues a copy of data. It fails once an earlier write to the console has failed.
func (q *OutputQueue) Write(data []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()

	for q.whenFull == waitForRoom && len(q.queued) >= queueBackpressureBytes {
		q.hasRoom.Wait()
	}

	if q.err != nil {
		return 0, q.err
	}

	if q.whenFull == dropWrite && len(q.queued) >= queueOverflowBytes {
		return len(data), nil
	}

	q.queued = append(q.queued, data...)

	if q.drained == nil {
		q.drained = make(chan struct{})
		go q.drain()
	}

	return len(data), nil
}

// Flush waits until the queue is empty, and returns the console's error, if it has had one. If ctx ends
// first, Flush returns its cause, and the rest stays queued.
func (q *OutputQueue) Flush(ctx context.Context) error {
	q.mu.Lock()
	drained := q.drained
	q.mu.Unlock()

	if drained != nil {
		select {
		case <-drained:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}

	q.mu.Lock()
	defer q.mu.Unlock()

	return q.err
}

// IsIdle reports whether the console has taken all that was written.
func (q *OutputQueue) IsIdle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()

	return q.drained == nil
}

// stopBlocking lifts the backpressure, and releases the writers that are waiting. Only the first call counts.
func (q *OutputQueue) stopBlocking(policy whenFull) {
	q.mu.Lock()
	defer q.mu.Unlock()

	if q.whenFull == waitForRoom {
		q.whenFull = policy
		q.hasRoom.Broadcast()
	}
}

// drain writes until nothing is queued. It does not hold the lock while it writes.
func (q *OutputQueue) drain() {
	q.mu.Lock()
	defer q.mu.Unlock()

	for len(q.queued) > 0 {
		batch := q.queued
		q.queued = q.spare[:0]
		q.hasRoom.Broadcast()

		q.mu.Unlock()
		_, err := q.writer.Write(batch)
		q.mu.Lock()

		q.spare = batch

		if err != nil {
			q.err = err
			q.queued = nil
			q.hasRoom.Broadcast()
			q.onError(err)
		}
	}

	close(q.drained)
	q.drained = nil
}
