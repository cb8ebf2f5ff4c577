package collective

import (
	"context"
	"strings"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/tracing"
	"github.com/gorun/gorun/rendezvous"
)

// maxChunkLen is the most floats that a rank sends at a time.
const maxChunkLen = 1 << 16

// A chunkVisitor receives part of what a peer sends. The values start at this offset in the peer's
// buffer, and are valid only during the call.
type chunkVisitor func(peer, offset int, values []float32)

// An exchanger is a way for the CPU driver's ranks to reach one another.
type exchanger interface {
	// exchange passes every rank's send buffer to visit, a chunk at a time. Every rank must call it.
	exchange(send cuda.Buffer[float32], visit chunkVisitor) error
	close() error
}

// hostTransport runs the CPU driver's collectives. They finish within the call, so they never
// overlap with other work.
type hostTransport struct {
	peers  exchanger
	device *cuda.Context
	rank   int
	size   int
}

func openOnHost(
	ctx context.Context, device *cuda.Context, store *rendezvous.Client, scratchDir string, nodes int,
) (transport, error) {
	t := hostTransport{peers: storeExchanger{store: store}, device: device, rank: store.Rank(), size: store.Size()}
	if nodes != 1 {
		return t, nil
	}

	shared, err := openSharedMemory(ctx, store, scratchDir)
	if err != nil {
		return nil, err
	}
	t.peers = shared

	return t, nil
}

func (t hostTransport) do(operation Operation, send, receive cuda.Buffer[float32]) error {
	if err := t.device.Synchronize(); err != nil {
		return err
	}

	// Tools that read traces recognise communication by this prefix.
	kernelName := strings.Replace(callNames[operation], "nccl", "ncclKernel_", 1)

	return tracing.HostKernel(kernelName, func() error {
		if shared, isShared := t.peers.(*sharedMemory); isShared && operation == AllReduce {
			return shared.allReduce(send, receive)
		}

		return t.doByExchange(operation, send, receive)
	})
}

// doByExchange runs any collective: it looks at all that every peer sends, and adds the part that
// is meant for this rank to a result that starts at zero.
func (t hostTransport) doByExchange(operation Operation, send, receive cuda.Buffer[float32]) error {
	result := make([]float32, receive.Len)

	err := t.peers.exchange(send, func(peer, offset int, values []float32) {
		wanted := t.contributionOf(peer, operation, send.Len)
		start := max(wanted.from, offset)
		end := min(wanted.from+wanted.count, offset+len(values))

		for i := start; i < end; i++ {
			result[wanted.to+i-wanted.from] += values[i-offset]
		}
	})
	if err != nil {
		return err
	}

	return receive.Upload(result)
}

// A contribution is the part of a peer's send buffer that goes into this rank's result.
type contribution struct {
	from  int // its offset in the peer's buffer
	to    int // its offset in the result
	count int
}

func (t hostTransport) contributionOf(peer int, operation Operation, sent int) contribution {
	partLen := sent / t.size

	switch operation {
	case AllGather:
		return contribution{to: peer * sent, count: sent}
	case ReduceScatter:
		return contribution{from: t.rank * partLen, count: partLen}
	case AllToAll:
		return contribution{from: t.rank * partLen, to: peer * partLen, count: partLen}
	case Broadcast:
		if peer != 0 {
			return contribution{}
		}
	case SendReceive:
		if (peer+1)%t.size != t.rank {
			return contribution{}
		}
	}

	return contribution{count: sent}
}

func (t hostTransport) close() error {
	return t.peers.close()
}
