// Package collective gives ranks collective operations on device buffers.
//
// Every rank calls [Open], and then makes the same calls of [Communicator.Do] in the same order.
// Open chooses how the data travels:
//
//   - On GPUs it uses NCCL, which is loaded at run time. A watchdog turns NCCL's asynchronous
//     errors, such as a broken connection, into errors of Do and of [cuda.Context.Synchronize].
//   - On the CPU driver it uses shared memory within a node, and the rendezvous store across nodes.
//   - With one rank, every operation is a copy.
//   - Under `gorun predict` the other ranks do not exist, and it uses the stand-in for NCCL on either device.
package collective

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/tracing"
	"github.com/gorun/gorun/rendezvous"
)

// floatBytes is the size of the one element type that collectives take.
const floatBytes = 4

// Operation is a collective. Where it divides a buffer, the ranks' parts are equal and in rank order.
type Operation int

// The operations.
const (
	AllReduce     Operation = iota // every rank gets the sum of what all ranks send
	AllGather                      // every rank gets what each rank sends, one after another
	ReduceScatter                  // every rank gets its part of the sum
	Broadcast                      // every rank gets what rank 0 sends
	AllToAll                       // every rank gets its part of what each rank sends
	SendReceive                    // every rank gets what the previous rank of a ring sends
)

// callNames are the operations' names in traces and errors.
var callNames = [...]string{
	AllReduce:     "ncclAllReduce",
	AllGather:     "ncclAllGather",
	ReduceScatter: "ncclReduceScatter",
	Broadcast:     "ncclBroadcast",
	AllToAll:      "ncclAllToAll",
	SendReceive:   "ncclSendRecv",
}

// Received returns how many floats each rank gets, given how many each sends and the number of ranks.
func (o Operation) Received(sent, ranks int) int {
	switch o {
	case AllGather:
		return sent * ranks
	case ReduceScatter:
		return sent / ranks
	default:
		return sent
	}
}

// Communicator joins all of a job's ranks. Every rank must make the same calls in the same order.
type Communicator struct {
	transport transport
	size      int
	calls     atomic.Uint64
}

// A transport carries out collectives whose sizes have been checked.
type transport interface {
	do(operation Operation, send, receive cuda.Buffer[float32]) error
	close() error
}

// Open connects the ranks of the store, which run on the given number of nodes. On the CPU driver,
// the ranks of a single node share memory through a file in scratchDir.
func Open(
	ctx context.Context, device *cuda.Context, store *rendezvous.Client, scratchDir string, nodes int,
) (*Communicator, error) {
	var chosen transport
	var err error
	switch {
	case store.Size() == 1:
		chosen = soloTransport{device: device}
	case device.Device.IsCPU() && !isPredicted():
		chosen, err = openOnHost(ctx, device, store, scratchDir, nodes)
	default:
		chosen, err = openNCCL(ctx, device, store)
	}
	if err != nil {
		return nil, err
	}

	return &Communicator{transport: chosen, size: store.Size()}, nil
}

// Do runs a collective after the earlier work on the device's current stream. Synchronise that
// stream before reading the result. The buffers may overlap as they do in NCCL's in-place forms.
//
// If NCCL fails, the communicator is aborted. Do and the device's Synchronize then return NCCL's error.
func (c *Communicator) Do(operation Operation, send, receive cuda.Buffer[float32]) error {
	name := callNames[operation]

	dividesInput := operation == ReduceScatter || operation == AllToAll
	unevenParts := dividesInput && send.Len%c.size != 0
	if unevenParts || receive.Len != operation.Received(send.Len, c.size) {
		return fmt.Errorf("%s of %d floats into %d, among %d ranks", name, send.Len, receive.Len, c.size)
	}

	c.calls.Add(1)

	return tracing.Call(name, func() error {
		return c.transport.do(operation, send, receive)
	})
}

// AllReduce is short for [Communicator.Do] with the operation [AllReduce].
func (c *Communicator) AllReduce(send, receive cuda.Buffer[float32]) error {
	return c.Do(AllReduce, send, receive)
}

// Calls returns the number of collective calls made so far. Any goroutine may call it.
func (c *Communicator) Calls() uint64 {
	return c.calls.Load()
}

// Close releases the communicator.
func (c *Communicator) Close() error {
	return c.transport.close()
}

// soloTransport serves a job of one rank, which needs no library.
type soloTransport struct {
	device *cuda.Context
}

func (t soloTransport) do(_ Operation, send, receive cuda.Buffer[float32]) error {
	return cuda.Copy(t.device, receive, send)
}

func (soloTransport) close() error {
	return nil
}
