package rvq

import (
	"context"
	"errors"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/kernels"
	"github.com/gorun/gorun/plugins"
)

// Model is one rank's points and codebooks on its device.
type Model struct {
	shape  Shape
	device *cuda.Context
	data   problem

	kernels                            map[string]cuda.Kernel
	input, points, codebooks           cuda.Buffer[float32]
	matrix, pointNorms, centroidNorms  cuda.Buffer[float32]
	assignments, picks                 cuda.Buffer[int32]
	nearest, candidates, heats, finals cuda.Buffer[uint64]
}

// NewModel draws the rank's data and puts it on the device.
func NewModel(device *cuda.Context, shape Shape, rank int) (*Model, error) {
	random := randomFor(rank)
	m := &Model{shape: shape, device: device}
	m.data = problem{shape, normals(random, shape.Batch*shape.Dim), normals(random, shape.Stages*shape.Centroids*shape.Dim)}

	var err error
	m.kernels, err = device.Kernels(kernels.RVQ(), "fill", "copy", "squared_norms", "dot_products", "distances", "nearest_in_part",
		"label_nearest", "subtract", "accumulate", "mask_taken", "narrow", "pick", "scatter")
	heats, finals := shape.tournament()
	m.input = cuda.Allocate[float32](device, len(m.data.points), &err)
	m.points = cuda.Allocate[float32](device, len(m.data.points), &err)
	m.codebooks = cuda.Allocate[float32](device, len(m.data.codebooks), &err)
	m.matrix = cuda.Allocate[float32](device, shape.Centroids*shape.Batch, &err)
	m.pointNorms = cuda.Allocate[float32](device, shape.Batch, &err)
	m.centroidNorms = cuda.Allocate[float32](device, shape.Centroids, &err)
	m.assignments = cuda.Allocate[int32](device, 2*shape.Stages*shape.Batch, &err)
	m.picks = cuda.Allocate[int32](device, shape.quota(), &err)
	m.nearest = cuda.Allocate[uint64](device, shape.parts()*shape.Batch, &err)
	m.candidates = cuda.Allocate[uint64](device, shape.Batch, &err)
	m.heats = cuda.Allocate[uint64](device, heats, &err)
	m.finals = cuda.Allocate[uint64](device, finals, &err)
	if err != nil {
		return nil, err
	}
	return m, errors.Join(m.input.Upload(transpose(m.data.points, shape.Batch)), m.codebooks.Upload(m.data.codebooks))
}

// Method is a way to assign points to centroids.
type Method int

const (
	// Nearest gives each point its nearest centroid.
	Nearest Method = iota
	// Balanced lets each centroid in turn take its quota of the nearest unassigned points; the points
	// left over take their nearest centroid. A turn is six small launches, unfused on purpose.
	Balanced
)

// Quantiser is a prepared step.
type Quantiser struct {
	model      *Model
	method     Method
	statistics *Statistics
	// Stages issues a step when all are called in order. There is one for each stage only if that was asked for.
	Stages []cuda.Replay
}

// Quantiser prepares a step, to be replayed as graphs or launch by launch, whole or by stages. If
// statistics is not nil, the step also writes each centroid's count and sum there.
func (m *Model) Quantiser(method Method, statistics *Statistics, asGraph, byStages bool) (*Quantiser, error) {
	q := &Quantiser{model: m, method: method, statistics: statistics}
	var launches cuda.Sequence
	launches.Launch(m.kernels["copy"], m.points.Len, m.points, m.input, int64(m.points.Len))
	for stage := range m.shape.Stages {
		if m.describeStage(&launches, stage, method, statistics); !byStages && stage < m.shape.Stages-1 {
			continue
		}
		replay, err := m.device.Prepare(&launches)
		if err == nil && asGraph {
			replay, err = m.device.Graph(replay)
		}
		if err != nil {
			return nil, err
		}
		q.Stages, launches = append(q.Stages, replay), cuda.Sequence{}
	}
	return q, nil
}

func (m *Model) describeStage(s *cuda.Sequence, stage int, method Method, statistics *Statistics) {
	k, batch, dim, centroids := m.kernels, m.shape.Batch, m.shape.Dim, m.shape.Centroids
	codebook := m.codebooks.Slice(stage*centroids*dim, (stage+1)*centroids*dim)
	assignment := m.assignments.Slice(2*stage*batch, 2*(stage+1)*batch)
	labels, taken := assignment.Slice(0, batch), assignment.Slice(batch, 2*batch)

	s.Launch(k["fill"], assignment.Len, assignment, int64(assignment.Len), 0)
	s.Launch(k["squared_norms"], batch, m.pointNorms, m.points, batch, dim, 1, batch)
	s.Launch(k["squared_norms"], centroids, m.centroidNorms, codebook, centroids, dim, dim, 1)
	s.Launch(k["dot_products"], (centroids+3)/4*batch, m.matrix, m.points, codebook, batch, centroids, dim)
	s.Launch(k["distances"], centroids*batch, m.matrix, m.pointNorms, m.centroidNorms, batch, centroids)
	for centroid := 0; method == Balanced && centroid < centroids; centroid++ {
		quota, row := m.shape.quota(), m.matrix.Slice(centroid*batch, (centroid+1)*batch)
		s.Launch(k["mask_taken"], batch, m.candidates, row, taken, batch)
		s.Launch(k["narrow"], m.heats.Len, m.heats, m.candidates, m.heats.Len, batch)
		s.Launch(k["narrow"], m.finals.Len, m.finals, m.heats, m.finals.Len, m.heats.Len)
		s.Launch(k["pick"], 1, m.picks, m.candidates, m.heats, m.finals, quota, batch, m.heats.Len, m.finals.Len)
		s.Launch(k["scatter"], quota, labels, m.picks, quota, centroid)
		s.Launch(k["scatter"], quota, taken, m.picks, quota, 1)
	}
	s.Launch(k["nearest_in_part"], m.nearest.Len, m.nearest, m.matrix, batch, centroids, m.shape.parts())
	s.Launch(k["label_nearest"], batch, labels, m.nearest, taken, batch, m.shape.parts())
	if statistics != nil {
		counts, sums := statistics.stage(statistics.local, stage)
		s.Launch(k["fill"], counts.Len+sums.Len, counts, int64(counts.Len+sums.Len), 0) // they are adjacent
		s.Launch(k["accumulate"], batch*dim, counts, sums, m.points, labels, batch, dim)
	}
	s.Launch(k["subtract"], batch*dim, m.points, codebook, labels, batch, dim)
}

// Step runs one step and waits for it.
func (q *Quantiser) Step(step *plugins.Step) error {
	RecordHostTime(step)
	for _, replay := range q.Stages {
		if err := replay(); err != nil {
			return err
		}
	}
	err := q.model.device.Synchronize()
	step.EndPhase(plugins.Compute)
	return err
}

// Verify checks the last step against the reference.
func (q *Quantiser) Verify(context.Context) error {
	var got answer
	var errs [3]error
	got.assignments, errs[0] = q.model.assignments.Download()
	got.residuals, errs[1] = q.model.points.Download()
	if q.statistics != nil {
		got.statistics, errs[2] = q.statistics.local.Download()
	}
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	got.residuals = transpose(got.residuals, q.model.shape.Dim)
	return q.model.data.check(q.method, got)
}

func transpose(values []float32, rows int) []float32 {
	columns := len(values) / rows
	turned := make([]float32, len(values))
	for i, value := range values {
		turned[i%columns*rows+i/columns] = value
	}
	return turned
}
