package collective

import (
	"context"
	"unsafe"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/rendezvous"
)

// storeMedium is the rendezvous's TCP connections. It is right but slow: it lets jobs of several
// nodes run without GPUs, and says nothing of a network.
type storeMedium struct{ store *rendezvous.Client }

func (m storeMedium) exchange(send cuda.Buffer[float32], see func(peer, from int, values []float32)) error {
	for from := 0; from < send.Len; from += maxChunk {
		values, err := send.Slice(from, min(from+maxChunk, send.Len)).Download()
		if err != nil {
			return err
		}
		asBytes := unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), 4*len(values))
		all, err := m.store.AllGather(context.Background(), "collective/chunk", asBytes) // the store bounds the wait
		if err != nil {
			return err
		}
		for peer, theirs := range all {
			copy(asBytes, theirs)
			see(peer, from, values)
		}
	}
	return nil
}

func (storeMedium) close() error { return nil }
