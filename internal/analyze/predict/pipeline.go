package predict

import (
	"fmt"

	"github.com/gorun/gorun/internal/analyze/fit"
)

// The kinds of a pipeline's work on one micro-batch. A zero-bubble schedule leaves the weights' gradients for later.
const (
	forward  = "forward"
	backward = "backward"
)

// work names one piece of a pipeline's step.
type work struct {
	kind              string
	stage, microbatch int
}

// action is work as one rank did it, with no other rank to wait for. Times are from the start of the step.
type action struct {
	work

	startMS, endMS float64
}

// readActions takes the marks of one step, from its start to its end.
func readActions(marks []mark) []action {
	var actions []action

	for _, m := range marks {
		ms := float64(m.ns-marks[0].ns) / 1e6
		next := action{startMS: ms, endMS: ms}

		if _, err := fmt.Sscan(m.label, &next.kind, &next.stage, &next.microbatch); err == nil {
			actions = append(actions, next)
		} else if m.label == "end" && len(actions) > 0 {
			actions[len(actions)-1].endMS = ms
		}
	}

	return actions
}

// input returns the work whose result this needs from another stage. There may be no such work.
func (w work) input() work {
	switch w.kind {
	case forward:
		return work{forward, w.stage - 1, w.microbatch}
	case backward:
		return work{backward, w.stage + 1, w.microbatch}
	default:
		return work{}
	}
}

// schedule is one rank's step.
type schedule struct {
	actions []action
	stepMS  float64
	// transferMS is how long an input takes to arrive.
	transferMS float64
}

func (m *measurement) schedule() schedule {
	s := schedule{actions: m.actions, stepMS: m.stepMS()}

	for c := range m.perStep {
		if c.op == fit.SendReceive {
			s.transferMS = max(s.transferMS, m.timeOf(c)/1e3)
		}
	}

	return s
}

// replay returns the step's time when each rank must also wait for its inputs. A rank keeps the order of its actions,
// their lengths and the gaps between them, so waiting can only delay it.
func replay(ranks []schedule) (stepMS float64, err error) {
	owner := map[work]int{}

	for rank, s := range ranks {
		for _, a := range s.actions {
			if _, isRepeated := owner[a.work]; isRepeated {
				return 0, refusal("its pipeline runs several times between two steps of the optimizer; " +
					"use more micro-batches in place of gradient accumulation")
			}

			owner[a.work] = rank
		}
	}

	endedMS := map[work]float64{}
	next := make([]int, len(ranks))
	delayMS := make([]float64, len(ranks))

	for len(endedMS) < len(owner) {
		before := len(endedMS)

		for rank, s := range ranks {
			for ; next[rank] < len(s.actions); next[rank]++ {
				a := s.actions[next[rank]]

				if supplier, isNeeded := owner[a.input()]; isNeeded && supplier != rank {
					readyMS, isReady := endedMS[a.input()]
					if !isReady {
						break
					}

					delayMS[rank] = max(delayMS[rank], readyMS+s.transferMS-a.startMS)
				}

				endedMS[a.work] = a.endMS + delayMS[rank]
			}
		}

		if len(endedMS) == before {
			return 0, refusal("its pipeline's stages would wait for one another for ever")
		}
	}

	for rank, s := range ranks {
		stepMS = max(stepMS, s.stepMS+delayMS[rank])
	}

	return stepMS, nil
}
