package rvq

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gorun/gorun/native/collective"
	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/device"
)

// Statistics are each stage's per-centroid counts and sums, which the ranks add up. The totals go to
// a second buffer, so values stay finite however many steps run.
type Statistics struct {
	shape         Shape
	rank          *plugins.Rank
	device        *cuda.Context
	communicator  *collective.Communicator
	local, totals cuda.Buffer[float32]
}

// NewStatistics connects the ranks, and fills the rank's own statistics with its random values.
func NewStatistics(ctx context.Context, rank *plugins.Rank, gpu *cuda.Context, shape Shape) (*Statistics, error) {
	s := &Statistics{shape: shape, rank: rank, device: gpu}
	var err error
	s.local = cuda.Allocate[float32](gpu, shape.statisticsLen(), &err)
	s.totals = cuda.Allocate[float32](gpu, shape.statisticsLen(), &err)
	if err != nil {
		return nil, err
	}
	if s.communicator, err = device.Connect(ctx, rank, gpu); err != nil {
		return nil, err
	}
	return s, s.local.Upload(normals(randomFor(rank.Rank), s.local.Len))
}

func (s *Statistics) stage(all cuda.Buffer[float32], stage int) (counts, sums cuda.Buffer[float32]) {
	size := s.shape.Centroids * (1 + s.shape.Dim)
	both := all.Slice(stage*size, (stage+1)*size)
	return both.Slice(0, s.shape.Centroids), both.Slice(s.shape.Centroids, size)
}

// Align spoils the totals, so that only this batch's all-reduces can pass Verify, and then lines
// the ranks up with an all-reduce of one float.
func (s *Statistics) Align() error {
	if err := s.totals.Upload(slices.Repeat([]float32{float32(math.NaN())}, s.totals.Len)); err != nil {
		return err
	}
	if err := s.communicator.AllReduce(s.totals.Slice(0, 1), s.totals.Slice(1, 2)); err != nil {
		return err
	}
	return s.device.Synchronize()
}

// ReduceStage queues the all-reduces of a stage's counts and then its sums, on the current stream.
func (s *Statistics) ReduceStage(stage int) error {
	counts, sums := s.stage(s.local, stage)
	totalCounts, totalSums := s.stage(s.totals, stage)
	if err := s.communicator.AllReduce(counts, totalCounts); err != nil {
		return err
	}
	return s.communicator.AllReduce(sums, totalSums)
}

// Reduce all-reduces every stage's statistics, and waits for them.
func (s *Statistics) Reduce(step *plugins.Step) error {
	for stage := range s.shape.Stages {
		if err := s.ReduceStage(stage); err != nil {
			return err
		}
	}
	err := s.device.Synchronize()
	step.EndPhase(plugins.Communication)
	return err
}

// Verify checks this rank's totals against sums that rank 0 makes in Go, from values sent through
// the rendezvous and not through the collective. Every rank must call it.
func (s *Statistics) Verify(ctx context.Context) error {
	local, errLocal := s.local.Download()
	totals, errTotals := s.totals.Download()
	if err := errors.Join(errLocal, errTotals); err != nil {
		return err
	}
	piece := min(1<<18, max(1024, 1<<24/s.rank.WorldSize)) // bounds what rank 0 holds at once
	var wrong error
	for from := 0; from < len(local); from += piece {
		expected, err := s.expect(ctx, local[from:min(from+piece, len(local))])
		if err != nil {
			return err
		}
		// Stopping at the first wrong value would leave the other ranks waiting.
		for i := 0; wrong == nil && 2*i < len(expected); i++ {
			if want := expected[2*i]; !sumMatches(totals[from+i], float64(want), float64(expected[2*i+1]), float64(s.rank.WorldSize)) {
				wrong = fmt.Errorf("the all-reduce gave %g for element %d, where the ranks' values sum to %g", totals[from+i], from+i, want)
			}
		}
	}
	return wrong
}

// expect returns, for each value, the sum over ranks and then the sum of magnitudes.
func (s *Statistics) expect(ctx context.Context, values []float32) ([]float32, error) {
	gathered, err := s.rank.Store.Gather(ctx, "verify/values", encodeFloats(values))
	if err != nil {
		return nil, err
	}
	var expected []float32
	if s.rank.Rank == 0 {
		sums := make([]float64, 2*len(values))
		for _, encoded := range gathered {
			for i, value := range decodeFloats(encoded) {
				sums[2*i] += float64(value)
				sums[2*i+1] += math.Abs(float64(value))
			}
		}
		for _, sum := range sums {
			expected = append(expected, float32(sum))
		}
	}
	shared, err := s.rank.Store.AllGather(ctx, "verify/sums", encodeFloats(expected))
	if err != nil {
		return nil, err
	}
	return decodeFloats(shared[0]), nil
}

func encodeFloats(values []float32) []byte {
	encoded, _ := binary.Append(nil, binary.LittleEndian, values) // floats have a fixed size, so it cannot fail
	return encoded
}

func decodeFloats(encoded []byte) []float32 {
	values := make([]float32, len(encoded)/4)
	_, _ = binary.Decode(encoded, binary.LittleEndian, values) // likewise
	return values
}
