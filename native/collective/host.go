package collective

import (
	"context"
	"strings"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/tracing"
	"github.com/gorun/gorun/rendezvous"
)

// medium is how the CPU driver's ranks reach one another.
type medium interface {
	// exchange shows every rank what each sends, a chunk at a time; from is the chunk's place in send.
	exchange(send cuda.Buffer[float32], see func(peer, from int, values []float32)) error
	close() error
}

// hostTransport does the CPU driver's collectives within the call, so they overlap with nothing.
type hostTransport struct {
	medium
	device     *cuda.Context
	rank, size int
}

func openOnHost(ctx context.Context, device *cuda.Context, store *rendezvous.Client, dir string, nodes int) (_ transport, err error) {
	t := hostTransport{medium: storeMedium{store}, device: device, rank: store.Rank(), size: store.Size()}
	if nodes == 1 {
		t.medium, err = openShared(ctx, store, dir)
	}
	return t, err
}

func (t hostTransport) do(operation Operation, send, receive cuda.Buffer[float32]) error {
	if err := t.device.Synchronize(); err != nil {
		return err
	}
	// Trace readers know communication by this prefix.
	return tracing.HostKernel(strings.Replace(callNames[operation], "nccl", "ncclKernel_", 1), func() error {
		if shared, is := t.medium.(*sharedMedium); is && operation == AllReduce {
			return shared.allReduce(send, receive)
		}
		result := make([]float32, receive.Len)
		err := t.exchange(send, func(peer, from int, values []float32) {
			first, count, to := t.route(operation, peer, send.Len)
			for i := max(first, from); i < min(first+count, from+len(values)); i++ {
				result[to+i-first] += values[i-from]
			}
		})
		if err != nil {
			return err
		}
		return receive.Upload(result)
	})
}

// route says which of the floats that a peer sends are added to this rank's result, and where.
func (t hostTransport) route(operation Operation, peer, sent int) (first, count, to int) {
	part := sent / t.size
	switch {
	case operation == AllGather:
		return 0, sent, peer * sent
	case operation == ReduceScatter:
		return t.rank * part, part, 0
	case operation == AllToAll:
		return t.rank * part, part, peer * part
	case operation == Broadcast && peer != 0, operation == SendReceive && (peer+1)%t.size != t.rank:
		return 0, 0, 0
	}
	return 0, sent, 0
}
