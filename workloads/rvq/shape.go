// Package rvq is what the built-in workloads share: one step of residual vector quantisation.
//
// Each stage computes the squared distance from every point to every centroid of its codebook,
// assigns the points, and subtracts from each its centroid. The next stage quantises what is left.
package rvq

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/gorun/gorun/plugins"
)

// The parameters. On the CPU they are small enough that launches, not arithmetic, are still a large part of a step.
var (
	Batch     = plugins.Int("batch", 8192, "points a step").Range(1, 1<<20).OnCPU(256)
	Dim       = plugins.Int("dim", 50, "floats a point").Range(1, 4096).OnCPU(8)
	Stages    = plugins.Int("stages", 3, "codebooks").Range(1, 64)
	Centroids = plugins.Int("centroids", 8192, "centroids a codebook").Range(1, 1<<20).OnCPU(256)
	Graph     = plugins.Bool("graph", false, "replay the step's launches as one CUDA graph")
)

const (
	baseSeed = 42
	// The kernels index the distance matrix with 32 bits.
	maxDistances = 1<<32 - 1024
	// A step's launches are described in host memory, at about 200 bytes each.
	maxTurns = 1 << 20
)

// Shape is the size of the problem.
type Shape struct {
	Batch, Dim, Stages, Centroids int
}

// ShapeOf reads the four size parameters.
func ShapeOf(params plugins.Params) Shape {
	return Shape{params.Int("batch"), params.Int("dim"), params.Int("stages"), params.Int("centroids")}
}

// Check refuses a shape that the kernels cannot run.
func (s Shape) Check() error {
	if s.Batch*s.Centroids > maxDistances {
		return fmt.Errorf("batch × centroids is %d, which cannot fit the limit of %d; lower --batch or --centroids",
			s.Batch*s.Centroids, maxDistances)
	}
	if s.Stages*s.Centroids > maxTurns {
		return fmt.Errorf("stages × centroids is %d, over the limit of %d; lower --stages or --centroids", s.Stages*s.Centroids, maxTurns)
	}
	return nil
}

// Work is a step's arithmetic: that of its dot products, beside which the rest is small.
func (s Shape) Work() plugins.Work {
	return plugins.Work{FLOPs: 2 * float64(s.Stages) * float64(s.Batch) * float64(s.Centroids) * float64(s.Dim)}
}

// quota is how many points each centroid takes in a balanced assignment.
func (s Shape) quota() int { return max(1, s.Batch/s.Centroids) }

// parts is into how many pieces the search for a point's nearest centroid is split.
func (s Shape) parts() int { return min(s.Centroids, 16) }

// tournament gives the sizes of the two rounds that narrow a batch down to its nearest point.
func (s Shape) tournament() (heats, finals int) {
	fanIn := int(math.Ceil(math.Cbrt(float64(s.Batch))))
	heats = (s.Batch + fanIn - 1) / fanIn
	return heats, (heats + fanIn - 1) / fanIn
}

// ModelBytes is the device memory that a [Model] takes.
func (s Shape) ModelBytes() int64 {
	heats, finals := s.tournament()
	floats := 2*s.Batch*s.Dim + s.Stages*s.Centroids*s.Dim + s.Batch*s.Centroids + s.Batch + s.Centroids
	ints := 2*s.Stages*s.Batch + s.quota()
	keys := (s.parts()+1)*s.Batch + heats + finals
	return int64(4*floats + 4*ints + 8*keys)
}

// StatisticsBytes is the device memory that [Statistics] take.
func (s Shape) StatisticsBytes() int64 { return int64(2 * 4 * s.statisticsLen()) }

func (s Shape) statisticsLen() int { return s.Stages * s.Centroids * (1 + s.Dim) }

func randomFor(rank int) *rand.Rand { return rand.New(rand.NewPCG(uint64(baseSeed+rank), 0)) }

func normals(random *rand.Rand, count int) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}
