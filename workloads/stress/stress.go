// Package stress is the workload whose cases each strain one of a GPU's resources.
package stress

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/kernels"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/workloads/synthetic"
)

const (
	seed = 42
	// A stream's part of a buffer is a whole number of these, which the kernels' wide loads need.
	partWords = 4
	liveWords = 256
	// churns is how many allocations a step of the case alloc makes and frees.
	churns = 100
)

var cases = map[string]func(*strain) (plugins.Case, error){
	"launches": (*strain).launches, "arithmetic": (*strain).arithmetic, "memory": (*strain).memory,
	"pcie-in": (*strain).copyIn, "pcie-out": (*strain).copyOut, "alloc": (*strain).churn,
}

// Workload strains one resource at a time. Each case records its rate as the metric "throughput".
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

func plan(job plugins.Job) (plugins.Plan, error) {
	p := job.Params
	side, size := synthetic.RoundUp(p.Int("matrix"), synthetic.Tile), synthetic.RoundUp(p.Int("size"), 4*partWords*p.Int("streams"))
	needs := map[string]int{"arithmetic": (2 + p.Int("streams")) * 4 * side * side, "memory": size, "pcie-in": size, "pcie-out": size, "alloc": p.Int("alloc-size")}
	bytes := 4 * liveWords * p.Int("live")
	for _, name := range job.Cases {
		bytes += needs[name]
	}
	return plugins.Plan{Params: plugins.Params{"matrix": fmt.Sprint(side)}, DeviceBytes: int64(bytes)}, nil
}

// strain is one rank's device and streams.
type strain struct {
	*synthetic.Device
	params  plugins.Params
	streams []cuda.Stream
	// partLen is each stream's share of --size, in words.
	partLen int
}

func setup(_ context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
	gpu, err := synthetic.Open(rank)
	if err != nil {
		return nil, err
	}
	s := &strain{Device: gpu, params: rank.Params, streams: make([]cuda.Stream, rank.Params.Int("streams"))}
	s.partLen = synthetic.RoundUp(rank.Params.Int("size"), 4*partWords*len(s.streams)) / 4 / len(s.streams)
	for i := 0; i < len(s.streams) && err == nil; i++ {
		s.streams[i], err = gpu.NewStream()
	}
	for range rank.Params.Int("live") {
		cuda.Allocate[uint32](gpu.Context, liveWords, &err)
	}
	built := map[string]plugins.Case{}
	for _, name := range rank.Cases {
		if err == nil {
			built[name], err = cases[name](s)
		}
	}
	if err != nil {
		return nil, err
	}
	return built, gpu.Synchronize()
}

// step returns a step that issues each stream's work, waits for all of it, and records the rate.
func (s *strain) step(issue []cuda.Replay, amount float64, unit string, done *uint32) func(*plugins.Step) error {
	return func(step *plugins.Step) error {
		for i, stream := range s.streams {
			if err := s.On(stream, issue[i]); err != nil {
				return err
			}
		}
		for _, stream := range s.streams {
			if err := s.On(stream, s.Synchronize); err != nil {
				return err
			}
		}
		*done++
		step.Record("throughput", unit, amount/step.Elapsed().Seconds())
		return nil
	}
}

// prepare turns each stream's launches into what issues them.
func (s *strain) prepare(describe func(launches *cuda.Sequence, stream int)) (issue []cuda.Replay, err error) {
	for stream := range s.streams {
		var launches cuda.Sequence
		describe(&launches, stream)
		replay, err := s.Prepare(&launches)
		if err == nil && s.params.Bool("graph") {
			replay, err = s.Graph(replay)
		}
		if err != nil {
			return nil, err
		}
		issue = append(issue, replay)
	}
	return issue, nil
}

// increments has each stream add one to its own part of a buffer, so many times a step.
func (s *strain) increments(partLen, times int, amount float64, unit string) (plugins.Case, error) {
	words, err := cuda.Alloc[uint32](s.Context, partLen*len(s.streams))
	if err != nil {
		return plugins.Case{}, err
	}
	issue, err := s.prepare(func(launches *cuda.Sequence, stream int) {
		for range times {
			s.Increment(launches, words.Slice(stream*partLen, (stream+1)*partLen))
		}
	})
	var done uint32
	return plugins.Case{
		Step:   s.step(issue, amount, unit, &done),
		Verify: func(context.Context) error { return s.Check("the buffer", words, seed, done*uint32(times)) },
	}, errors.Join(err, s.Fill(words, seed))
}

func (s *strain) launches() (plugins.Case, error) {
	each := synthetic.RoundUp(s.params.Int("launches"), len(s.streams)) / len(s.streams)
	return s.increments(partWords, each, float64(each*len(s.streams)), "launches/s")
}

func (s *strain) gigabytes() float64 { return 4 * float64(s.partLen*len(s.streams)) / 1e9 }

func (s *strain) memory() (plugins.Case, error) {
	return s.increments(s.partLen, 1, 2*s.gigabytes(), "GB/s") // read and written
}

// arithmetic gives each stream a whole product of its own.
func (s *strain) arithmetic() (c plugins.Case, err error) {
	side := s.params.Int("matrix")
	shape, results := synthetic.Product{Rows: side, Depth: side, Columns: side}, make([]cuda.Buffer[float32], len(s.streams))
	left, right := cuda.Allocate[float32](s.Context, side*side, &err), cuda.Allocate[float32](s.Context, side*side, &err)
	for i := range results {
		results[i] = cuda.Allocate[float32](s.Context, side*side, &err)
	}
	if err != nil {
		return c, err
	}
	issue, err := s.prepare(func(launches *cuda.Sequence, stream int) { s.Multiply(launches, shape, results[stream], left, right) })
	c.Work.FLOPs = shape.FLOPs() * float64(len(results))
	c.Step = s.step(issue, c.Work.FLOPs/1e9, "GFLOP/s", new(uint32))
	c.Verify = func(ctx context.Context) (err error) {
		for i := 0; i < len(results) && err == nil; i++ {
			err = shape.Check(ctx, results[i], seed, seed+1)
		}
		return err
	}
	return c, errors.Join(err, s.FillSmall(left, seed), s.FillSmall(right, seed+1))
}

// copies returns a step in which each stream copies its part between the host and the device.
func (s *strain) copies(move func(cuda.Buffer[uint32], cuda.Host[uint32]) error) (c plugins.Case, device cuda.Buffer[uint32], host cuda.Host[uint32], err error) {
	allocate := cuda.Pageable[uint32]
	if s.params.Bool("pinned") {
		allocate = cuda.Pinned[uint32]
	}
	host, err = allocate(s.Context, s.partLen*len(s.streams))
	device = cuda.Allocate[uint32](s.Context, len(host), &err)
	var issue []cuda.Replay
	for from := 0; from < len(host); from += s.partLen {
		issue = append(issue, func() error { return move(device.Slice(from, from+s.partLen), host[from:from+s.partLen]) })
	}
	return plugins.Case{Step: s.step(issue, s.gigabytes(), "GB/s", new(uint32))}, device, host, err
}

func (s *strain) copyIn() (plugins.Case, error) {
	c, device, host, err := s.copies(func(to cuda.Buffer[uint32], from cuda.Host[uint32]) error { return cuda.CopyIn(s.Context, to, from) })
	for i := range host {
		host[i] = kernels.Pattern(i, seed+2)
	}
	c.Verify = func(context.Context) error { return s.Check("the copy on the device", device, seed+2, 0) }
	return c, err
}

func (s *strain) copyOut() (plugins.Case, error) {
	c, device, host, err := s.copies(func(from cuda.Buffer[uint32], to cuda.Host[uint32]) error { return cuda.CopyOut(s.Context, to, from) })
	if err != nil {
		return c, err
	}
	c.Verify = func(context.Context) error { return synthetic.CheckHost("the copy on the host", host, seed+3) }
	return c, s.Fill(device, seed+3)
}

func (s *strain) churn() (plugins.Case, error) {
	words := synthetic.RoundUp(s.params.Int("alloc-size"), 4) / 4
	borrow := func(use func(cuda.Buffer[uint32]) error) error {
		buffer, err := cuda.Alloc[uint32](s.Context, words)
		if err != nil {
			return err
		}
		return errors.Join(use(buffer), s.Free(buffer.Pointer))
	}
	return plugins.Case{
		Step: func(step *plugins.Step) error {
			for range churns {
				if err := borrow(func(cuda.Buffer[uint32]) error { return nil }); err != nil {
					return err
				}
			}
			step.Record("throughput", "allocations/s", churns/step.Elapsed().Seconds())
			return nil
		},
		Verify: func(context.Context) error {
			return borrow(func(buffer cuda.Buffer[uint32]) error {
				return errors.Join(s.Fill(buffer, seed), s.Check("a fresh allocation", buffer, seed, 0))
			})
		},
	}, nil
}
