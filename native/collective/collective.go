// Package collective gives ranks collective operations on device buffers: NCCL on GPUs, and shared
// memory on the CPU driver.
package collective

import (
	"context"
	"fmt"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/rendezvous"
)

// Communicator joins all of a job's ranks. Every rank must make the same calls in the same order.
type Communicator struct {
	transport transport
	calls     uint64
}

type transport interface {
	allReduce(send, receive cuda.Buffer[float32]) error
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
	case device.Device.IsCPU() && nodes > 1:
		t = storeTransport{device, store}
	case device.Device.IsCPU():
		t, err = openShared(ctx, device, store, scratchDir)
	default:
		t, err = openNCCL(ctx, device, store)
	}
	if err != nil {
		return nil, err
	}
	return &Communicator{transport: t}, nil
}

// AllReduce puts the sum of every rank's send in each rank's receive. It is ordered after earlier
// work on the device's stream; synchronise that stream before reading the result.
func (c *Communicator) AllReduce(send, receive cuda.Buffer[float32]) error {
	if send.Len != receive.Len {
		return fmt.Errorf("all-reduce of %d floats into %d", send.Len, receive.Len)
	}
	c.calls++
	return c.transport.allReduce(send, receive)
}

// Calls counts the collective calls made so far.
func (c *Communicator) Calls() uint64 { return c.calls }

// Close releases the communicator.
func (c *Communicator) Close() error { return c.transport.close() }

// solo is a job of one rank, which needs no library.
type solo struct{ device *cuda.Context }

func (s solo) allReduce(send, receive cuda.Buffer[float32]) error {
	return cuda.Copy(s.device, receive, send)
}

func (solo) close() error { return nil }
