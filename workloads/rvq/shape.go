// Package rvq is the model that kernel-storm, allreduce and combined share: one step of residual
// vector quantisation.
//
// A step has several stages, each with a codebook of centroids. A stage computes the squared
// distance from every point to every centroid, assigns each point to a centroid, and subtracts that
// centroid from the point. The next stage quantises what is left.
//
// A [Model] holds one rank's data, a [Quantiser] is a prepared step on it, and [Statistics] are the
// per-centroid counts and sums that the ranks add up. The kernels are in native/kernels/rvq.c.
package rvq

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/gorun/gorun/plugins"
)

// The parameters. The CPU's defaults are small, so that there too launches are a large part of a step.
var (
	Batch     = plugins.Int("batch", 8192, "points a step").Range(1, 1<<20).OnCPU(256)
	Dim       = plugins.Int("dim", 50, "floats a point").Range(1, 4096).OnCPU(8)
	Stages    = plugins.Int("stages", 3, "codebooks").Range(1, 64)
	Centroids = plugins.Int("centroids", 8192, "centroids a codebook").Range(1, 1<<20).OnCPU(256)
	Graph     = plugins.Bool("graph", false, "replay the step's launches as one CUDA graph")
)

const (
	baseSeed = 42
	// The kernels index the distance matrix with 32 bits, and a grid may have spare threads.
	maxDistances = 1<<32 - 1024
	// A balanced step gives each centroid a turn of six launches, and each launch takes about 200 bytes of host memory.
	maxTurns = 1 << 20
	maxParts = 16

	floatBytes = 4
	intBytes   = 4
	keyBytes   = 8 // a distance and an index, as rvq.c packs them
)

// Shape is the size of the problem.
type Shape struct {
	Batch, Dim, Stages, Centroids int
}

// ShapeOf reads the four size parameters.
func ShapeOf(params plugins.Params) Shape {
	return Shape{
		Batch:     params.Int("batch"),
		Dim:       params.Int("dim"),
		Stages:    params.Int("stages"),
		Centroids: params.Int("centroids"),
	}
}

// Check refuses a shape that the kernels cannot run.
func (s Shape) Check() error {
	if distances := s.Batch * s.Centroids; distances > maxDistances {
		return fmt.Errorf("batch × centroids is %d, which cannot fit the limit of %d; lower --batch or --centroids",
			distances, maxDistances)
	}

	if turns := s.Stages * s.Centroids; turns > maxTurns {
		return fmt.Errorf("stages × centroids is %d, over the limit of %d; lower --stages or --centroids",
			turns, maxTurns)
	}

	return nil
}

// Work returns a step's arithmetic. It counts only the dot products, because the rest is small beside them.
func (s Shape) Work() plugins.Work {
	return plugins.Work{FLOPs: 2 * float64(s.Stages) * float64(s.Batch) * float64(s.Centroids) * float64(s.Dim)}
}

// quota returns how many points each centroid takes in a balanced assignment.
func (s Shape) quota() int {
	return max(1, s.Batch/s.Centroids)
}

// parts returns how many threads share the search for one point's nearest centroid.
func (s Shape) parts() int {
	return min(s.Centroids, maxParts)
}

// tournament returns the sizes of the two rounds that narrow a batch down to a centroid's nearest point.
func (s Shape) tournament() (heats, finals int) {
	fanIn := int(math.Ceil(math.Cbrt(float64(s.Batch))))
	heats = divideRoundingUp(s.Batch, fanIn)

	return heats, divideRoundingUp(heats, fanIn)
}

func divideRoundingUp(n, divisor int) int {
	return (n + divisor - 1) / divisor
}

// codebookLen returns the number of floats in one stage's codebook.
func (s Shape) codebookLen() int {
	return s.Centroids * s.Dim
}

// assignmentLen returns the length of one stage's assignment: each point's label, and then whether
// each point was taken in a centroid's turn.
func (s Shape) assignmentLen() int {
	return 2 * s.Batch
}

// stageStatisticsLen returns the length of one stage's statistics: each centroid's count, and then
// each centroid's sum.
func (s Shape) stageStatisticsLen() int {
	return s.Centroids + s.codebookLen()
}

// ModelBytes returns the device memory that a [Model] takes.
func (s Shape) ModelBytes() int64 {
	heats, finals := s.tournament()

	pointFloats := 2 * s.Batch * s.Dim                            // the input, and its residuals
	distanceFloats := s.Batch*s.Centroids + s.Batch + s.Centroids // the matrix, and the norms
	floats := pointFloats + s.Stages*s.codebookLen() + distanceFloats
	ints := s.Stages*s.assignmentLen() + s.quota()
	keys := s.parts()*s.Batch + s.Batch + heats + finals

	return int64(floatBytes*floats + intBytes*ints + keyBytes*keys)
}

// StatisticsBytes returns the device memory that [Statistics] take.
func (s Shape) StatisticsBytes() int64 {
	const buffers = 2 // the rank's own, and the totals

	return int64(buffers * floatBytes * s.Stages * s.stageStatisticsLen())
}

// randomFor returns a rank's own repeatable source of random numbers.
func randomFor(rank int) *rand.Rand {
	return rand.New(rand.NewPCG(uint64(baseSeed+rank), 0))
}

// normals draws from the standard normal distribution.
func normals(random *rand.Rand, count int) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}

	return values
}
