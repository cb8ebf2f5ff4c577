package launcher

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestAQueueKeepsWhatAStuckReaderTakesLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		queue := NewOutputQueue(writer)

		for _, word := range []string{"one ", "two ", "three"} {
			if _, err := io.WriteString(queue, word); err != nil {
				t.Fatal(err)
			}
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()

		if err := queue.Flush(ctx); !errors.Is(err, context.DeadlineExceeded) || queue.IsIdle() {
			t.Errorf("a flush with no reader gave %v", err)
		}

		go func() { writer.CloseWithError(queue.Flush(t.Context())) }()

		if text, err := io.ReadAll(reader); string(text) != "one two three" || err != nil {
			t.Errorf("the reader got %q, %v", text, err)
		}
	})
}

func TestAQueueTakesBoundedMemory(t *testing.T) {
	reader, writer := io.Pipe()
	queue := NewOutputQueue(writer)
	piece := make([]byte, 1<<20)

	for range 100 {
		if _, err := queue.Write(piece); err != nil {
			t.Fatal(err)
		}
	}

	go func() { writer.CloseWithError(queue.Flush(t.Context())) }()

	// One batch is being written while the next is queued.
	kept, err := io.Copy(io.Discard, reader)
	if err != nil || kept < queueOverflowBytes || kept > 2*queueOverflowBytes {
		t.Errorf("the queue kept %d bytes, %v", kept, err)
	}
}

func TestBackpressureLastsUntilItIsLifted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		defer reader.Close()

		queue := newOutputQueue(writer, waitForRoom, func(error) {})
		written := make(chan struct{})

		go func() {
			defer close(written)

			for range 3 {
				_, _ = queue.Write(make([]byte, queueBackpressureBytes))
			}
		}()

		synctest.Wait()

		if isClosed(written) {
			t.Error("the writer did not wait for the reader")
		}

		queue.stopBlocking(growQueue)
		<-written
	})
}

func TestAQueueReportsItsConsolesError(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()

	queue := NewOutputQueue(writer)
	_, _ = queue.Write([]byte("lost"))

	flushErr := queue.Flush(t.Context())
	_, writeErr := queue.Write([]byte("refused"))

	if !errors.Is(flushErr, io.ErrClosedPipe) || !errors.Is(writeErr, io.ErrClosedPipe) {
		t.Errorf("Flush gave %v, and the next Write %v", flushErr, writeErr)
	}
}
