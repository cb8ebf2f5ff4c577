// Package collective gives ranks collective operations on device buffers: NCCL on GPUs, and shared
// memory on the CPU driver.
package collective

import (
	"context"
	"fmt"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/tracing"
	"github.com/gorun/gorun/rendezvous"
)

// Operation is a collective. Where it divides a buffer, the ranks' parts are equal and in their order.
type Operation int

// The operations.
const (
	AllReduce     Operation = iota // every rank gets the sum of what all send
	AllGather                      // every rank gets what each sends, one after another
	ReduceScatter                  // every rank gets its part of the sum
	Broadcast                      // every rank gets what rank 0 sends
	AllToAll                       // every rank gets its part of what each sends
	SendReceive                    // every rank gets what the one before it in a ring sends
)

var callNames = [...]string{"ncclAllReduce", "ncclAllGather", "ncclReduceScatter", "ncclBroadcast", "ncclAllToAll", "ncclSendRecv"}

// Received returns how many floats each of so many ranks gets, if each sends so many.
func (o Operation) Received(sent, ranks int) int {
	switch o {
	case AllGather:
		return sent * ranks
	case ReduceScatter:
		return sent / ranks
	}
	return sent
}

// Communicator joins all of a job's ranks. Every rank must make the same calls in the same order.
type Communicator struct {
	transport transport
	size      int
	calls     uint64
}

type transport interface {
	do(operation Operation, send, receive cuda.Buffer[float32]) error
	close() error
}

// Open connects the ranks of the store. On the CPU they share memory through a file in scratchDir
// or, if they are on several nodes, exchange their values through the store.
func Open(ctx context.Context, device *cuda.Context, store *rendezvous.Client, scratchDir string, nodes int) (*Communicator, error) {
	var t transport
	var err error
	switch {
	case store.Size() == 1:
		t = solo{device}
	case device.Device.IsCPU():
		t, err = openOnHost(ctx, device, store, scratchDir, nodes)
	default:
		t, err = openNCCL(ctx, device, store)
	}
	if err != nil {
		return nil, err
	}
	return &Communicator{transport: t, size: store.Size()}, nil
}

// Do runs a collective, ordered after earlier work on the device's current stream; synchronise that
// stream before reading the result. The buffers may overlap as in NCCL's in-place forms.
func (c *Communicator) Do(operation Operation, send, receive cuda.Buffer[float32]) error {
	divides := operation == ReduceScatter || operation == AllToAll
	if receive.Len != operation.Received(send.Len, c.size) || (divides && send.Len%c.size != 0) {
		return fmt.Errorf("%s of %d floats into %d, among %d ranks", callNames[operation], send.Len, receive.Len, c.size)
	}
	c.calls++
	return tracing.Call(callNames[operation], func() error { return c.transport.do(operation, send, receive) })
}

// AllReduce is [Communicator.Do] with the commonest operation.
func (c *Communicator) AllReduce(send, receive cuda.Buffer[float32]) error {
	return c.Do(AllReduce, send, receive)
}

// Calls counts the collective calls made so far.
func (c *Communicator) Calls() uint64 { return c.calls }

// Close releases the communicator.
func (c *Communicator) Close() error { return c.transport.close() }

// solo is a job of one rank, which needs no library.
type solo struct{ device *cuda.Context }

func (s solo) do(_ Operation, send, receive cuda.Buffer[float32]) error {
	return cuda.Copy(s.device, receive, send)
}

func (solo) close() error { return nil }
