package rvq

import (
	"context"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/plugins"
)

// Quantiser is a prepared step of a [Model].
type Quantiser struct {
	model      *Model
	method     Method
	statistics *Statistics

	// Stages issue a step when they are all called in order. A quantiser that was prepared by
	// stages has one for each stage. Any other has a single one, for the whole step.
	Stages []cuda.Replay
}

// Quantiser prepares a step. With asGraph it is replayed as CUDA graphs, and otherwise launch by
// launch. With byStages each stage can be issued separately. If statistics is not nil, the step
// also writes each centroid's count and sum there.
func (m *Model) Quantiser(method Method, statistics *Statistics, asGraph, byStages bool) (*Quantiser, error) {
	q := &Quantiser{model: m, method: method, statistics: statistics}

	var launches cuda.Sequence
	m.appendReset(&launches)

	for stage := range m.shape.Stages {
		m.appendStage(&launches, stage, method, statistics)

		isLast := stage == m.shape.Stages-1
		if !byStages && !isLast {
			continue
		}

		replay, err := m.prepare(&launches, asGraph)
		if err != nil {
			return nil, err
		}
		q.Stages = append(q.Stages, replay)
		launches = cuda.Sequence{}
	}

	return q, nil
}

func (m *Model) prepare(launches *cuda.Sequence, asGraph bool) (cuda.Replay, error) {
	replay, err := m.device.Prepare(launches)
	if err != nil || !asGraph {
		return replay, err
	}

	return m.device.Graph(replay)
}

// Step runs one step, and waits for it.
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

// Verify checks the last step's results against the reference.
func (q *Quantiser) Verify(context.Context) error {
	assignments, err := q.model.assignments.Download()
	if err != nil {
		return err
	}

	residuals, err := q.model.points.Download()
	if err != nil {
		return err
	}
	got := answer{assignments: assignments, residuals: transpose(residuals, q.model.shape.Dim)}

	if q.statistics != nil {
		got.statistics, err = q.statistics.local.Download()
		if err != nil {
			return err
		}
	}

	return q.model.problem.check(q.method, got)
}
