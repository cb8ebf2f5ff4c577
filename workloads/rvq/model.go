package rvq

import (
	"errors"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/kernels"
)

var kernelNames = []string{
	"fill", "copy", "squared_norms", "dot_products", "distances", "nearest_in_part", "label_nearest",
	"subtract", "accumulate", "mask_taken", "narrow", "pick", "scatter",
}

// centroidsPerThread is as the kernel dot_products has it.
const centroidsPerThread = 4

// Method is a way to assign points to centroids.
type Method int

const (
	// Nearest gives each point its nearest centroid.
	Nearest Method = iota
	// Balanced lets each centroid in turn take its quota of the nearest unassigned points. The points
	// left over get their nearest centroid. A turn is six small launches, unfused on purpose.
	Balanced
)

// Model is one rank's points and codebooks, on its device.
type Model struct {
	shape   Shape
	device  *cuda.Context
	kernels map[string]cuda.Kernel
	// problem is the host's copy of the data, for checking results.
	problem problem

	input       cuda.Buffer[float32] // [dim][batch]; it never changes
	codebooks   cuda.Buffer[float32] // [stage][centroid][dim]
	points      cuda.Buffer[float32] // a copy of the input, which each stage turns into residuals
	assignments cuda.Buffer[int32]   // one for each stage; see Shape.assignmentLen

	// Every stage reuses the rest.
	distances     cuda.Buffer[float32] // [centroid][batch]
	pointNorms    cuda.Buffer[float32]
	centroidNorms cuda.Buffer[float32]
	nearest       cuda.Buffer[uint64] // [part][batch]: each point's nearest centroid within a part of the codebook
	candidates    cuda.Buffer[uint64] // the points that enter a centroid's tournament
	heats         cuda.Buffer[uint64] // the winners of its first round
	finals        cuda.Buffer[uint64] // the winners of its second round
	picks         cuda.Buffer[int32]  // the points that the centroid takes
}

// NewModel draws the rank's data, and puts it on the device.
func NewModel(device *cuda.Context, shape Shape, rank int) (*Model, error) {
	loaded, err := device.Kernels(kernels.RVQ(), kernelNames...)
	if err != nil {
		return nil, err
	}

	random := randomFor(rank)
	points := normals(random, shape.Batch*shape.Dim)
	codebooks := normals(random, shape.Stages*shape.codebookLen())

	m := &Model{
		shape:   shape,
		device:  device,
		kernels: loaded,
		problem: problem{Shape: shape, points: points, codebooks: codebooks},
	}
	if err := m.allocate(); err != nil {
		return nil, err
	}

	return m, errors.Join(m.input.Upload(transpose(points, shape.Batch)), m.codebooks.Upload(codebooks))
}

// allocate makes the buffers that [Shape.ModelBytes] counts.
func (m *Model) allocate() error {
	shape := m.shape
	heats, finals := shape.tournament()

	var err error
	m.input = cuda.Allocate[float32](m.device, shape.Batch*shape.Dim, &err)
	m.points = cuda.Allocate[float32](m.device, shape.Batch*shape.Dim, &err)
	m.codebooks = cuda.Allocate[float32](m.device, shape.Stages*shape.codebookLen(), &err)
	m.distances = cuda.Allocate[float32](m.device, shape.Centroids*shape.Batch, &err)
	m.pointNorms = cuda.Allocate[float32](m.device, shape.Batch, &err)
	m.centroidNorms = cuda.Allocate[float32](m.device, shape.Centroids, &err)
	m.assignments = cuda.Allocate[int32](m.device, shape.Stages*shape.assignmentLen(), &err)
	m.picks = cuda.Allocate[int32](m.device, shape.quota(), &err)
	m.nearest = cuda.Allocate[uint64](m.device, shape.parts()*shape.Batch, &err)
	m.candidates = cuda.Allocate[uint64](m.device, shape.Batch, &err)
	m.heats = cuda.Allocate[uint64](m.device, heats, &err)
	m.finals = cuda.Allocate[uint64](m.device, finals, &err)

	return err
}

// rowOf returns one row of a buffer that holds rows of this length.
func rowOf[T cuda.Element](buffer cuda.Buffer[T], row, length int) cuda.Buffer[T] {
	return buffer.Slice(row*length, (row+1)*length)
}

// appendReset appends the launch that starts a step from the input again.
func (m *Model) appendReset(s *cuda.Sequence) {
	s.Launch(m.kernels["copy"], m.points.Len, m.points, m.input, int64(m.points.Len))
}

// appendStage appends one stage's launches. statistics may be nil.
func (m *Model) appendStage(s *cuda.Sequence, stage int, method Method, statistics *Statistics) {
	batch := m.shape.Batch
	dim := m.shape.Dim
	codebook := rowOf(m.codebooks, stage, m.shape.codebookLen())
	assignment := rowOf(m.assignments, stage, m.shape.assignmentLen())
	labels := rowOf(assignment, 0, batch)
	taken := rowOf(assignment, 1, batch)

	s.Launch(m.kernels["fill"], assignment.Len, assignment, int64(assignment.Len), 0)
	m.appendDistances(s, codebook)

	if method == Balanced {
		for centroid := range m.shape.Centroids {
			m.appendTurn(s, centroid, labels, taken)
		}
	}

	// Each point that is still free gets its nearest centroid.
	parts := m.shape.parts()
	s.Launch(m.kernels["nearest_in_part"], m.nearest.Len, m.nearest, m.distances, batch, m.shape.Centroids, parts)
	s.Launch(m.kernels["label_nearest"], batch, labels, m.nearest, taken, batch, parts)

	if statistics != nil {
		counts, sums := statistics.ofStage(statistics.local, stage)
		both := counts.Len + sums.Len // the sums follow the counts, so one launch clears them all
		s.Launch(m.kernels["fill"], both, counts, int64(both), 0)
		s.Launch(m.kernels["accumulate"], batch*dim, counts, sums, m.points, labels, batch, dim)
	}

	s.Launch(m.kernels["subtract"], batch*dim, m.points, codebook, labels, batch, dim)
}

// appendDistances appends the launches that compute every squared distance, as |p|² + |c|² - 2 p·c.
func (m *Model) appendDistances(s *cuda.Sequence, codebook cuda.Buffer[float32]) {
	batch := m.shape.Batch
	dim := m.shape.Dim
	centroids := m.shape.Centroids

	// The last two arguments are the strides between vectors, and between a vector's coordinates.
	s.Launch(m.kernels["squared_norms"], batch, m.pointNorms, m.points, batch, dim, 1, batch)
	s.Launch(m.kernels["squared_norms"], centroids, m.centroidNorms, codebook, centroids, dim, dim, 1)

	threads := divideRoundingUp(centroids, centroidsPerThread) * batch
	s.Launch(m.kernels["dot_products"], threads, m.distances, m.points, codebook, batch, centroids, dim)
	s.Launch(m.kernels["distances"], centroids*batch, m.distances, m.pointNorms, m.centroidNorms, batch, centroids)
}

// appendTurn appends the six launches in which a centroid takes its nearest free points.
func (m *Model) appendTurn(s *cuda.Sequence, centroid int, labels, taken cuda.Buffer[int32]) {
	batch := m.shape.Batch
	quota := m.shape.quota()

	s.Launch(m.kernels["mask_taken"], batch, m.candidates, rowOf(m.distances, centroid, batch), taken, batch)
	s.Launch(m.kernels["narrow"], m.heats.Len, m.heats, m.candidates, m.heats.Len, batch)
	s.Launch(m.kernels["narrow"], m.finals.Len, m.finals, m.heats, m.finals.Len, m.heats.Len)
	s.Launch(m.kernels["pick"], 1, m.picks, m.candidates, m.heats, m.finals, quota, batch, m.heats.Len, m.finals.Len)
	s.Launch(m.kernels["scatter"], quota, labels, m.picks, quota, centroid)
	s.Launch(m.kernels["scatter"], quota, taken, m.picks, quota, 1)
}

// transpose returns the transpose of a matrix that has this many rows.
func transpose(values []float32, rows int) []float32 {
	columns := len(values) / rows

	transposed := make([]float32, len(values))
	for i, value := range values {
		row := i / columns
		column := i % columns
		transposed[column*rows+row] = value
	}

	return transposed
}
