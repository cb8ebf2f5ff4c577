package rvq

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/gorun/gorun/native/collective"
	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/device"
)

// Verify sends the values to rank 0 in chunks, so that rank 0 holds only about gatheredFloats at once.
const (
	gatheredFloats = 1 << 24
	minChunkLen    = 1 << 10
	maxChunkLen    = 1 << 18
)

// Statistics are each stage's per-centroid counts and sums, which the ranks add up. The totals go to
// a second buffer, so the values stay finite however many steps run.
type Statistics struct {
	shape        Shape
	rank         *plugins.Rank
	device       *cuda.Context
	communicator *collective.Communicator
	local        cuda.Buffer[float32] // this rank's own
	totals       cuda.Buffer[float32] // summed over the ranks
}

// NewStatistics connects the ranks, and fills this rank's own statistics with random values.
func NewStatistics(ctx context.Context, rank *plugins.Rank, gpu *cuda.Context, shape Shape) (*Statistics, error) {
	s := &Statistics{shape: shape, rank: rank, device: gpu}
	length := shape.Stages * shape.stageStatisticsLen()

	var err error
	s.local = cuda.Allocate[float32](gpu, length, &err)
	s.totals = cuda.Allocate[float32](gpu, length, &err)
	if err != nil {
		return nil, err
	}

	s.communicator, err = device.Connect(ctx, rank, gpu)
	if err != nil {
		return nil, err
	}

	return s, s.local.Upload(normals(randomFor(rank.Rank), length))
}

// ofStage returns one stage's part of the local statistics, or of the totals.
func (s *Statistics) ofStage(all cuda.Buffer[float32], stage int) (counts, sums cuda.Buffer[float32]) {
	both := rowOf(all, stage, s.shape.stageStatisticsLen())

	return both.Slice(0, s.shape.Centroids), both.Slice(s.shape.Centroids, both.Len)
}

// Align overwrites the totals with NaN, so that only the coming all-reduces can pass Verify. It then
// lines the ranks up with an all-reduce of one float.
func (s *Statistics) Align() error {
	notANumber := []float32{float32(math.NaN())}
	if err := s.totals.Upload(slices.Repeat(notANumber, s.totals.Len)); err != nil {
		return err
	}

	if err := s.communicator.AllReduce(s.totals.Slice(0, 1), s.totals.Slice(1, 2)); err != nil {
		return err
	}

	return s.device.Synchronize()
}

// ReduceStage queues the all-reduces of a stage's counts and then of its sums, on the current stream.
func (s *Statistics) ReduceStage(stage int) error {
	counts, sums := s.ofStage(s.local, stage)
	totalCounts, totalSums := s.ofStage(s.totals, stage)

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

// Verify checks this rank's totals against sums that rank 0 computes in Go. The values reach rank 0
// through the rendezvous, so the check does not depend on the collective. Every rank must call it.
func (s *Statistics) Verify(ctx context.Context) error {
	local, err := s.local.Download()
	if err != nil {
		return err
	}

	totals, err := s.totals.Download()
	if err != nil {
		return err
	}

	chunkLen := min(max(gatheredFloats/s.rank.WorldSize, minChunkLen), maxChunkLen)

	// The loop goes on after a wrong value, because the other ranks wait for this one's next chunk.
	var mistake error
	for start := 0; start < len(local); start += chunkLen {
		end := min(start+chunkLen, len(local))
		expected, err := s.sumOverRanks(ctx, local[start:end])
		if err != nil {
			return err
		}

		if mistake == nil {
			mistake = s.checkTotals(totals, start, expected)
		}
	}

	return mistake
}

// referenceSums are what an all-reduce should give, element by element.
type referenceSums struct {
	sums       []float32
	magnitudes []float32 // the sums of absolute values, which bound the rounding error
}

// checkTotals compares the totals from index start on with the reference.
func (s *Statistics) checkTotals(totals []float32, start int, expected referenceSums) error {
	terms := float64(s.rank.WorldSize)

	for i, want := range expected.sums {
		got := totals[start+i]
		if !sumMatches(got, float64(want), float64(expected.magnitudes[i]), terms) {
			return fmt.Errorf("the all-reduce gave %g for element %d, where the ranks' values sum to %g",
				got, start+i, want)
		}
	}

	return nil
}

// sumOverRanks has rank 0 add up every rank's values, and returns the result on all ranks.
func (s *Statistics) sumOverRanks(ctx context.Context, values []float32) (referenceSums, error) {
	gathered, err := s.rank.Store.Gather(ctx, "verify/values", encodeFloats(values))
	if err != nil {
		return referenceSums{}, err
	}

	// The store has no broadcast, so this is an all-gather to which only rank 0 contributes.
	var contribution []byte
	if s.rank.Rank == 0 {
		reference := addUp(gathered, len(values))
		contribution = encodeFloats(slices.Concat(reference.sums, reference.magnitudes))
	}

	contributions, err := s.rank.Store.AllGather(ctx, "verify/sums", contribution)
	if err != nil {
		return referenceSums{}, err
	}
	both := decodeFloats(contributions[0])

	return referenceSums{sums: both[:len(values)], magnitudes: both[len(values):]}, nil
}

// addUp sums the ranks' encoded values, of which each has this many, in float64.
func addUp(gathered [][]byte, length int) referenceSums {
	sums := make([]float64, length)
	magnitudes := make([]float64, length)
	for _, encoded := range gathered {
		for i, value := range decodeFloats(encoded) {
			sums[i] += float64(value)
			magnitudes[i] += math.Abs(float64(value))
		}
	}

	return referenceSums{sums: toFloat32(sums), magnitudes: toFloat32(magnitudes)}
}

func toFloat32(values []float64) []float32 {
	rounded := make([]float32, len(values))
	for i, value := range values {
		rounded[i] = float32(value)
	}

	return rounded
}

func encodeFloats(values []float32) []byte {
	encoded, _ := binary.Append(nil, binary.LittleEndian, values) // floats have a fixed size, so this cannot fail

	return encoded
}

func decodeFloats(encoded []byte) []float32 {
	values := make([]float32, len(encoded)/floatBytes)
	_, _ = binary.Decode(encoded, binary.LittleEndian, values) // there are enough bytes, so this cannot fail

	return values
}
