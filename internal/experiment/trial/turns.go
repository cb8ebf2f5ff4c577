package trial

import (
	"context"
	"slices"
	"time"

	"github.com/gorun/gorun/internal/measure/harness"
)

// unbrokenTurn is a turn so long that it covers a whole measurement.
const unbrokenTurn = time.Hour

// measuring is a trial whose case is being measured.
type measuring struct {
	*Trial
	measurement *harness.Measurement
}

func (m measuring) isOver() bool {
	return m.Err != nil || m.measurement.Progress() == 1
}

// takeTurns measures each case of a workload, in trials that have been started.
func (e *Engine) takeTurns(ctx context.Context, trials []*Trial, round Round) {
	for _, name := range trials[0].Workload.Cases {
		begun := e.beginCase(ctx, name, trials)
		e.measureCase(ctx, name, begun, round)
		e.finishCase(ctx, name, begun, round)
	}
}

// beginCase warms a case up in each trial that can run it.
func (e *Engine) beginCase(ctx context.Context, name string, trials []*Trial) []measuring {
	var begun []measuring

	for _, t := range trials {
		if t.Err != nil || t.Run.Skip(name) {
			continue
		}

		measurement, err := t.Run.Begin(t.ctx, name, t.Goal)
		if e.nodes.agree(ctx, t, err) {
			begun = append(begun, measuring{Trial: t, measurement: measurement})
		}
	}

	return begun
}

// measureCase gives each trial a turn, in a new order each time, until all have reached their goals.
func (e *Engine) measureCase(ctx context.Context, name string, begun []measuring, round Round) {
	turn := round.Turn
	if round.hasComputeLimit() {
		turn = unbrokenTurn
	}

	for active := slices.Clone(begun); len(active) > 0; active = slices.DeleteFunc(active, measuring.isOver) {
		for _, m := range Shuffled(round.Random, active) {
			meanStep, err := m.measurement.Batch(m.ctx, turn)
			if e.nodes.agree(ctx, m.Trial, err) {
				m.Values[name] = append(m.Values[name], milliseconds(meanStep))
			}
		}
	}
}

// finishCase checks the answers, and adds the case to each trial's result.
func (e *Engine) finishCase(ctx context.Context, name string, begun []measuring, round Round) {
	for _, m := range begun {
		if m.Err != nil {
			continue
		}

		// The statistics discard the slowest turns as noise. A compute limit's pauses are not
		// noise, so all steps go into one value.
		if round.hasComputeLimit() {
			m.Values[name] = []float64{milliseconds(m.measurement.MeanStep())}
		}

		verify := !slices.Contains(round.Unverified, m.Trial)
		_, err := m.Run.Finish(m.ctx, m.measurement, verify)
		e.nodes.agree(ctx, m.Trial, err)
	}
}
