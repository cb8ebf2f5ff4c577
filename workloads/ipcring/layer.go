package ipcring

import (
	"context"
	"fmt"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/workloads/synthetic"
)

// seedLimit keeps a slice's seed within a kernel's int.
const seedLimit = 1 << 30

// layer is what all cases share: one rank's weights and results, and the making and multiplying of
// slices. Slices are kept in a gathered buffer, which has one slot for each rank's.
type layer struct {
	gpu     *synthetic.Device
	rank    *plugins.Rank
	product synthetic.Product
	weights cuda.Buffer[float32]
	results cuda.Buffer[float32] // one product for each rank's slice
	// steps counts the steps of all cases. It seeds the slices, so a stale slice gives a wrong answer.
	steps int
}

func newLayer(rank *plugins.Rank) (*layer, error) {
	gpu, err := synthetic.Open(rank)
	if err != nil {
		return nil, err
	}

	product := productOf(rank.Params)
	l := &layer{gpu: gpu, rank: rank, product: product}
	l.weights = cuda.Allocate[float32](gpu.Context, product.Depth*product.Columns, &err)
	l.results = cuda.Allocate[float32](gpu.Context, rank.WorldSize*product.Rows*product.Columns, &err)
	if err != nil {
		return nil, err
	}

	if err := gpu.FillSmall(l.weights, l.weightsSeed()); err != nil {
		return nil, err
	}

	return l, gpu.Synchronize()
}

// caseOf makes a case of one way to gather and multiply the slices.
func (l *layer) caseOf(gatherAndMultiply func() error) plugins.Case {
	return plugins.Case{
		Work: plugins.Work{FLOPs: float64(l.rank.WorldSize) * l.product.FLOPs()},
		Step: func(*plugins.Step) error {
			l.steps++

			return gatherAndMultiply()
		},
		Verify: l.verify,
	}
}

func (l *layer) verify(ctx context.Context) error {
	for owner := range l.rank.WorldSize {
		if err := l.product.Check(ctx, l.resultFor(owner), l.sliceSeed(owner), l.weightsSeed()); err != nil {
			return fmt.Errorf("for the slice of rank %d, %w", owner, err)
		}
	}

	return nil
}

// weightsSeed is negative, so that it differs from every slice's.
func (l *layer) weightsSeed() int {
	return -1 - l.rank.Rank
}

// sliceSeed returns the seed of a rank's slice in the current step.
func (l *layer) sliceSeed(owner int) int {
	return (l.steps*l.rank.WorldSize + owner) % seedLimit
}

// gatheredLen returns the length of a gathered buffer.
func (l *layer) gatheredLen() int {
	return l.rank.WorldSize * l.product.Rows * l.product.Depth
}

// slot returns the place of a rank's slice in a gathered buffer.
func (l *layer) slot(gathered cuda.Buffer[float32], owner int) cuda.Buffer[float32] {
	length := l.product.Rows * l.product.Depth

	return gathered.Slice(owner*length, (owner+1)*length)
}

// resultFor returns the place of the product of a rank's slice.
func (l *layer) resultFor(owner int) cuda.Buffer[float32] {
	length := l.product.Rows * l.product.Columns

	return l.results.Slice(owner*length, (owner+1)*length)
}

// produce queues the making of this rank's slice, in its slot of the buffer.
func (l *layer) produce(gathered cuda.Buffer[float32]) error {
	return l.gpu.FillSmall(l.slot(gathered, l.rank.Rank), l.sliceSeed(l.rank.Rank))
}

// multiply queues the product of one rank's slice with the weights.
func (l *layer) multiply(gathered cuda.Buffer[float32], owner int) error {
	var launch cuda.Sequence
	l.gpu.Multiply(&launch, l.product, l.resultFor(owner), l.slot(gathered, owner), l.weights)

	return l.gpu.Issue(&launch)
}
