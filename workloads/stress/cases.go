package stress

import (
	"context"
	"errors"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/kernels"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/workloads/synthetic"
)

// The seeds of the cases' data.
const (
	wordsSeed   = 42
	leftSeed    = 42
	rightSeed   = 43
	copyInSeed  = 44
	copyOutSeed = 45
)

const allocationsPerStep = 100

// launchesCase launches kernels of one thread, so that a step's time is that of its launches.
func (s *stressor) launchesCase() (plugins.Case, error) {
	total := synthetic.RoundUp(s.params.Int("launches"), len(s.streams))

	return s.incrementCase(partAlignment, total/len(s.streams), throughput{perStep: float64(total), unit: "launches/s"})
}

// memoryCase reads and writes every word of a large buffer.
func (s *stressor) memoryCase() (plugins.Case, error) {
	return s.incrementCase(s.partLen, 1, throughput{perStep: 2 * s.gigabytes(), unit: "GB/s"})
}

// incrementCase has each stream add one to every word of its own part of a buffer, repeatedly in each step.
func (s *stressor) incrementCase(partLen, repeats int, rate throughput) (plugins.Case, error) {
	words, err := cuda.Alloc[uint32](s.gpu.Context, partLen*len(s.streams))
	if err != nil {
		return plugins.Case{}, err
	}

	work, err := s.prepare(func(launches *cuda.Sequence, stream int) {
		part := words.Slice(stream*partLen, (stream+1)*partLen)
		for range repeats {
			s.gpu.Increment(launches, part)
		}
	})
	if err != nil {
		return plugins.Case{}, err
	}

	var added uint32
	measured := plugins.Case{
		Step: func(step *plugins.Step) error {
			added += uint32(repeats)

			return s.runStep(step, work, rate)
		},
		Verify: func(context.Context) error {
			return s.gpu.Check("the buffer", words, wordsSeed, added)
		},
	}

	return measured, s.gpu.Fill(words, wordsSeed)
}

// arithmeticCase has each stream compute the same whole matrix product, into a result of its own.
func (s *stressor) arithmeticCase() (plugins.Case, error) {
	side := s.params.Int("matrix")
	product := synthetic.Product{Rows: side, Depth: side, Columns: side}

	var err error
	left := cuda.Allocate[float32](s.gpu.Context, side*side, &err)
	right := cuda.Allocate[float32](s.gpu.Context, side*side, &err)
	results := make([]cuda.Buffer[float32], len(s.streams))
	for i := range results {
		results[i] = cuda.Allocate[float32](s.gpu.Context, side*side, &err)
	}
	if err != nil {
		return plugins.Case{}, err
	}

	work, err := s.prepare(func(launches *cuda.Sequence, stream int) {
		s.gpu.Multiply(launches, product, results[stream], left, right)
	})
	if err != nil {
		return plugins.Case{}, err
	}

	flops := product.FLOPs() * float64(len(results))
	measured := plugins.Case{
		Work: plugins.Work{FLOPs: flops},
		Step: func(step *plugins.Step) error {
			return s.runStep(step, work, throughput{perStep: flops / 1e9, unit: "GFLOP/s"})
		},
		Verify: func(ctx context.Context) error {
			for _, result := range results {
				if err := product.Check(ctx, result, leftSeed, rightSeed); err != nil {
					return err
				}
			}

			return nil
		},
	}

	return measured, errors.Join(s.gpu.FillSmall(left, leftSeed), s.gpu.FillSmall(right, rightSeed))
}

// copyBuffers are the two ends of a copy.
type copyBuffers struct {
	device cuda.Buffer[uint32]
	host   cuda.Host[uint32]
}

func (s *stressor) newCopyBuffers() (copyBuffers, error) {
	allocateHost := cuda.Pageable[uint32]
	if s.params.Bool("pinned") {
		allocateHost = cuda.Pinned[uint32]
	}

	host, err := allocateHost(s.gpu.Context, s.partLen*len(s.streams))
	if err != nil {
		return copyBuffers{}, err
	}

	device, err := cuda.Alloc[uint32](s.gpu.Context, len(host))

	return copyBuffers{device: device, host: host}, err
}

// copyStep returns a step in which each stream copies its own part of the buffers.
func (s *stressor) copyStep(whole copyBuffers, copyPart func(copyBuffers) error) func(*plugins.Step) error {
	var work []cuda.Replay
	for stream := range s.streams {
		start := stream * s.partLen
		end := start + s.partLen
		part := copyBuffers{device: whole.device.Slice(start, end), host: whole.host[start:end]}

		work = append(work, func() error { return copyPart(part) })
	}

	return func(step *plugins.Step) error {
		return s.runStep(step, work, throughput{perStep: s.gigabytes(), unit: "GB/s"})
	}
}

// copyInCase copies from the host to the device.
func (s *stressor) copyInCase() (plugins.Case, error) {
	buffers, err := s.newCopyBuffers()
	if err != nil {
		return plugins.Case{}, err
	}

	for i := range buffers.host {
		buffers.host[i] = kernels.Pattern(i, copyInSeed)
	}

	return plugins.Case{
		Step: s.copyStep(buffers, func(part copyBuffers) error {
			return cuda.CopyIn(s.gpu.Context, part.device, part.host)
		}),
		Verify: func(context.Context) error {
			return s.gpu.Check("the copy on the device", buffers.device, copyInSeed, 0)
		},
	}, nil
}

// copyOutCase copies from the device to the host.
func (s *stressor) copyOutCase() (plugins.Case, error) {
	buffers, err := s.newCopyBuffers()
	if err != nil {
		return plugins.Case{}, err
	}

	if err := s.gpu.Fill(buffers.device, copyOutSeed); err != nil {
		return plugins.Case{}, err
	}

	return plugins.Case{
		Step: s.copyStep(buffers, func(part copyBuffers) error {
			return cuda.CopyOut(s.gpu.Context, part.host, part.device)
		}),
		Verify: func(context.Context) error {
			return synthetic.CheckHost("the copy on the host", buffers.host, copyOutSeed)
		},
	}, nil
}

// allocCase allocates buffers, and frees each at once.
func (s *stressor) allocCase() (plugins.Case, error) {
	length := synthetic.RoundUp(s.params.Int("alloc-size"), wordBytes) / wordBytes

	return plugins.Case{
		Step:   func(step *plugins.Step) error { return s.allocateAndFree(step, length) },
		Verify: func(context.Context) error { return s.checkFreshAllocation(length) },
	}, nil
}

func (s *stressor) allocateAndFree(step *plugins.Step, length int) error {
	for range allocationsPerStep {
		buffer, err := cuda.Alloc[uint32](s.gpu.Context, length)
		if err != nil {
			return err
		}

		if err := s.gpu.Free(buffer.Pointer); err != nil {
			return err
		}
	}

	throughput{perStep: allocationsPerStep, unit: "allocations/s"}.record(step)

	return nil
}

// checkFreshAllocation checks that a new buffer keeps what is written to it.
func (s *stressor) checkFreshAllocation(length int) error {
	buffer, err := cuda.Alloc[uint32](s.gpu.Context, length)
	if err != nil {
		return err
	}

	return errors.Join(
		s.gpu.Fill(buffer, wordsSeed),
		s.gpu.Check("a fresh allocation", buffer, wordsSeed, 0),
		s.gpu.Free(buffer.Pointer),
	)
}
