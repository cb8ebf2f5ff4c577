// Package stress is the workload whose cases each saturate one of a GPU's resources: launches,
// arithmetic, memory bandwidth, each direction of PCIe, and allocation. Running two of them side by
// side shows which resources a sharing layer isolates, which is what `gorun isolate` does.
package stress

import (
	"context"
	"strconv"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/workloads/synthetic"
)

const (
	wordBytes = 4
	// A stream's part of a buffer is a multiple of this many words, as the kernel's wide loads need.
	partAlignment = 4
	// liveBufferLen is the length, in words, of each buffer that --live keeps allocated.
	liveBufferLen = 256
)

// Workload saturates one resource at a time. Each case records its rate as the metric "throughput".
var Workload = plugins.Workload{
	Name:    "stress",
	Summary: "Strains one resource a case: launches, arithmetic, memory bandwidth, PCIe in or out, or allocation.",
	Cases:   []string{"launches", "arithmetic", "memory", "pcie-in", "pcie-out", "alloc"},
	Params: []plugins.Param{
		plugins.Int("launches", 1000, "launches a step, in the case launches").Range(1, 100_000),
		plugins.Int("matrix", 4096, "side of the matrices, in arithmetic").Range(synthetic.Tile, 8192).OnCPU(128),
		plugins.Size("size", 256<<20, "bytes a step, in memory and the PCIe cases").Range(4<<10, 1<<30).OnCPU(4 << 20),
		plugins.Int("streams", 1, "streams that share a step's work, or each do a product").Range(1, 32),
		plugins.Bool("pinned", true, "copy to and from pinned memory"),
		plugins.Bool("graph", false, "replay each stream's kernels as a CUDA graph"),
		plugins.Size("alloc-size", 1<<10, "bytes of each allocation, in alloc").Range(16, 16<<20),
		plugins.Int("live", 1, "other buffers of 1 KiB that stay allocated").Range(0, 20_000),
	},
	Plan:  plan,
	Setup: setup,
}

// caseBuilders prepare each case.
var caseBuilders = map[string]func(*stressor) (plugins.Case, error){
	"launches":   (*stressor).launchesCase,
	"arithmetic": (*stressor).arithmeticCase,
	"memory":     (*stressor).memoryCase,
	"pcie-in":    (*stressor).copyInCase,
	"pcie-out":   (*stressor).copyOutCase,
	"alloc":      (*stressor).allocCase,
}

// bufferBytes returns --size, rounded up so that the streams can divide it.
func bufferBytes(params plugins.Params) int {
	return synthetic.RoundUp(params.Int("size"), wordBytes*partAlignment*params.Int("streams"))
}

func plan(job plugins.Job) (plugins.Plan, error) {
	params := job.Params
	side := synthetic.RoundUp(params.Int("matrix"), synthetic.Tile)
	matrices := 2 + params.Int("streams") // two factors, and a result for each stream

	caseBytes := map[string]int{
		"arithmetic": matrices * wordBytes * side * side,
		"memory":     bufferBytes(params),
		"pcie-in":    bufferBytes(params),
		"pcie-out":   bufferBytes(params),
		"alloc":      params.Int("alloc-size"),
	}

	deviceBytes := wordBytes * liveBufferLen * params.Int("live")
	for _, name := range job.Cases {
		deviceBytes += caseBytes[name]
	}

	return plugins.Plan{Params: plugins.Params{"matrix": strconv.Itoa(side)}, DeviceBytes: int64(deviceBytes)}, nil
}

func setup(_ context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
	s, err := newStressor(rank)
	if err != nil {
		return nil, err
	}

	cases := map[string]plugins.Case{}
	for _, name := range rank.Cases {
		cases[name], err = caseBuilders[name](s)
		if err != nil {
			return nil, err
		}
	}

	return cases, s.gpu.Synchronize() // the cases have queued the filling of their buffers
}

// stressor is one rank's device and streams, which all cases share.
type stressor struct {
	gpu     *synthetic.Device
	params  plugins.Params
	streams []cuda.Stream
	// partLen is each stream's share of --size, in words.
	partLen int
}

func newStressor(rank *plugins.Rank) (*stressor, error) {
	gpu, err := synthetic.Open(rank)
	if err != nil {
		return nil, err
	}

	streams := make([]cuda.Stream, rank.Params.Int("streams"))
	for i := range streams {
		streams[i], err = gpu.NewStream()
		if err != nil {
			return nil, err
		}
	}

	// These are never used. They show whether an interposer slows down as it tracks more allocations.
	for range rank.Params.Int("live") {
		if _, err := cuda.Alloc[uint32](gpu.Context, liveBufferLen); err != nil {
			return nil, err
		}
	}

	return &stressor{
		gpu:     gpu,
		params:  rank.Params,
		streams: streams,
		partLen: bufferBytes(rank.Params) / wordBytes / len(streams),
	}, nil
}

// gigabytes returns the size of a buffer that has a part for each stream.
func (s *stressor) gigabytes() float64 {
	return wordBytes * float64(s.partLen*len(s.streams)) / 1e9
}

// throughput says how a case's rate is recorded.
type throughput struct {
	perStep float64 // the amount that one step does
	unit    string  // of that amount per second
}

func (t throughput) record(step *plugins.Step) {
	step.Record("throughput", t.unit, t.perStep/step.Elapsed().Seconds())
}

// runStep issues each stream's work, waits for all of it, and records the rate.
func (s *stressor) runStep(step *plugins.Step, work []cuda.Replay, rate throughput) error {
	for i, stream := range s.streams {
		if err := s.gpu.On(stream, work[i]); err != nil {
			return err
		}
	}

	for _, stream := range s.streams {
		if err := s.gpu.On(stream, s.gpu.Synchronize); err != nil {
			return err
		}
	}

	rate.record(step)

	return nil
}

// prepare returns each stream's work, which consists of the launches that describe appends for it.
func (s *stressor) prepare(describe func(launches *cuda.Sequence, stream int)) ([]cuda.Replay, error) {
	var work []cuda.Replay
	for stream := range s.streams {
		var launches cuda.Sequence
		describe(&launches, stream)

		replay, err := s.gpu.Prepare(&launches)
		if err != nil {
			return nil, err
		}

		if s.params.Bool("graph") {
			replay, err = s.gpu.Graph(replay)
			if err != nil {
				return nil, err
			}
		}
		work = append(work, replay)
	}

	return work, nil
}
