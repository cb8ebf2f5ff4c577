package collective

import (
	"context"
	"unsafe"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/rendezvous"
)

// storeTransport reduces over the rendezvous's TCP connections. It is right but slow: it lets jobs
// of several nodes run without GPUs, and says nothing of a network.
type storeTransport struct {
	device *cuda.Context
	store  *rendezvous.Client
}

func (t storeTransport) allReduce(send, receive cuda.Buffer[float32]) error {
	if err := t.device.Synchronize(); err != nil {
		return err
	}
	for from := 0; from < send.Len; from += maxChunk {
		to := min(from+maxChunk, send.Len)
		values, err := send.Slice(from, to).Download()
		if err != nil {
			return err
		}
		asBytes := unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), 4*len(values))
		all, err := t.store.AllGather(context.Background(), "collective/all-reduce", asBytes) // the store bounds the wait
		if err != nil {
			return err
		}
		sum := make([]float32, len(values))
		for _, theirs := range all {
			copy(asBytes, theirs)
			for i, value := range values {
				sum[i] += value
			}
		}
		if err := receive.Slice(from, to).Upload(sum); err != nil {
			return err
		}
	}
	return nil
}

func (storeTransport) close() error { return nil }
