package collective

import (
	"context"
	"unsafe"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/rendezvous"
)

// storeExchanger sends the data through the rendezvous store. It lets jobs of several nodes run
// without GPUs. It is slow, and its timings say nothing about the network.
type storeExchanger struct {
	store *rendezvous.Client
}

func (e storeExchanger) exchange(send cuda.Buffer[float32], visit chunkVisitor) error {
	for offset := 0; offset < send.Len; offset += maxChunkLen {
		values, err := send.Slice(offset, min(offset+maxChunkLen, send.Len)).Download()
		if err != nil {
			return err
		}
		valuesAsBytes := unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), floatBytes*len(values))

		// The store's own timeout bounds the wait.
		chunks, err := e.store.AllGather(context.Background(), "collective/chunk", valuesAsBytes)
		if err != nil {
			return err
		}

		for peer, chunk := range chunks {
			copy(valuesAsBytes, chunk)
			visit(peer, offset, values)
		}
	}

	return nil
}

func (storeExchanger) close() error {
	return nil
}
