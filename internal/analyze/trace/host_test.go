package trace

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// glooJob simulates four ranks on CPUs, as PyTorch's profiler records them. In each step a rank loads data, computes,
// and waits inside its backward pass for an all-reduce that gloo runs on another thread.
func glooJob(loadUS [4]float64, computeUS, allReduceUS float64) []*simulated {
	const steps = 5

	stepUS := slices.Max(loadUS[:]) + computeUS + allReduceUS

	var ranks []*simulated

	for rank, load := range loadUS {
		s := &simulated{rank: rank}

		for step := range steps {
			began := float64(step) * stepUS
			loaded := began + load
			computed := loaded + computeUS
			ended := began + stepUS

			s.emit("user_annotation", fmt.Sprint("ProfilerStep#", step), began, ended, "")
			s.emit("cpu_op", "autograd::engine::evaluate_function: MmBackward0", loaded, ended, "")
			s.emit("cpu_op", "aten::mm", loaded, computed, "")
			s.emit("cpu_op", "c10d::allreduce_", computed, computed+1, "")
			s.emit("user_annotation", "gloo:all_reduce", computed, ended, "")

			onWorker := &s.events[len(s.events)-1]
			*onWorker = strings.Replace(*onWorker, `"tid": 1`, `"tid": 2`, 1)
		}

		ranks = append(ranks, s)
	}

	return ranks
}

func TestHostTimeOfAGlooJob(t *testing.T) {
	s := summarise(t, glooJob([4]float64{1000, 1000, 1000, 1000}, 3000, 6000)...)

	h := s.Ranks[0].Host
	if h.OperatorsPct != 30 || h.CommunicationPct != 60 || h.OtherPct != 10 || *h.OverlapPct != 0 {
		t.Errorf("%+v", h)
	}

	if s.Diagnosis.Kind != CommunicationBound || len(s.Stragglers) > 0 {
		t.Errorf("%+v, stragglers %v", s.Diagnosis, s.Stragglers)
	}

	// Four ranks of four steps, since the last is left out.
	if top := s.TopOperators[0]; top != (Operator{"gloo:all_reduce", 16, 96_000, 96_000}) {
		t.Errorf("the top operator is %+v", top)
	}
}

func TestASlowRankOfAGlooJob(t *testing.T) {
	for _, hasStepMarks := range []bool{true, false} {
		ranks := glooJob([4]float64{1000, 1000, 6000, 1000}, 3000, 1000)

		if !hasStepMarks {
			for _, s := range ranks {
				s.events = slices.DeleteFunc(s.events, isStepMark)
			}
		}

		s := summarise(t, ranks...)
		if !slices.Equal(s.Stragglers, []int{2}) || s.Lateness[0].StepPct != 50 || s.Diagnosis.Kind != Waiting {
			t.Errorf("with step marks %v: %+v", hasStepMarks, s.Lateness)
		}
	}
}
