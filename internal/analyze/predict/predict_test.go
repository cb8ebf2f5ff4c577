package predict

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/analyze/fit"
	"github.com/gorun/gorun/internal/analyze/network"
)

func near(got, want float64) bool { return math.Abs(got-want) < 1e-3 }

// oneForwardOneBackward returns a rank's schedule under 1F1B, with a forward of 1 ms and a backward of 2.
func oneForwardOneBackward(stage, stages, microbatches int) schedule {
	var s schedule

	add := func(kind string, microbatch int, ms float64) {
		s.actions = append(s.actions, action{work{kind, stage, microbatch}, s.stepMS, s.stepMS + ms})
		s.stepMS += ms
	}

	ahead := stages - stage - 1

	for i := range microbatches + ahead {
		if i < microbatches {
			add(forward, i, 1)
		}

		if i >= ahead {
			add(backward, i-ahead, 2)
		}
	}

	return s
}

func TestReplayGivesTheTextbookBubble(t *testing.T) {
	for _, c := range [][2]int{{2, 1}, {4, 4}, {4, 16}, {8, 3}} {
		stages, microbatches := c[0], c[1]

		var ranks []schedule
		for stage := range stages {
			ranks = append(ranks, oneForwardOneBackward(stage, stages, microbatches))
		}

		if got, err := replay(ranks); err != nil || !near(got, 3*float64(microbatches+stages-1)) {
			t.Errorf("%d stages, %d micro-batches: %g ms, %v", stages, microbatches, got, err)
		}
	}
}

func TestReplayAddsTransfersAndRefusesADeadlock(t *testing.T) {
	ranks := []schedule{oneForwardOneBackward(0, 2, 1), oneForwardOneBackward(1, 2, 1)}
	ranks[0].transferMS, ranks[1].transferMS = 0.5, 0.5

	if got, _ := replay(ranks); !near(got, 7) {
		t.Errorf("%g ms, want 7", got)
	}

	first := ranks[0].actions
	first[0], first[1] = first[1], first[0]

	if _, err := replay(ranks); err == nil {
		t.Error("a backward before its forward was replayed")
	}
}

func TestFindRepeats(t *testing.T) {
	// Each letter is a collective, and b is a broadcast.
	for letters, want := range map[string]repeats{
		"":                   {},
		"xyxy":               {},
		"bbbbbbbb":           {},
		"bbxyxyxy":           {2, 2, 3},
		"xyxyxyzq":           {0, 2, 3},
		"qxxxxyxxxxyxxxxy":   {1, 5, 3},
		"xxxyxxxyxxxyxxxyxx": {2, 4, 4},
	} {
		var calls []call

		for _, letter := range letters {
			c := call{collective: collective{op: fit.AllReduce, bytes: int64(letter)}}
			if letter == 'b' {
				c.op = fit.Broadcast
			}

			calls = append(calls, c)
		}

		if got := findRepeats(calls); got != want {
			t.Errorf("%s: %+v, want %+v", letters, got, want)
		}
	}
}

// trainer plays a script with tensor parallelism in a node, whose all-reduce it waits for, and data parallelism
// across nodes, whose all-reduce overlaps 10 ms of compute.
type trainer struct {
	t *testing.T
	*session

	clockNS int64
	// hasFalseStart begins with a run of equal optimizer calls, which later turn out not to be steps.
	hasFalseStart bool
}

func (r *trainer) send(format string, args ...any) string {
	reply, err := r.handle(fmt.Sprintf(format, args...))
	if err != nil {
		r.t.Fatal(err)
	}

	return reply
}

func (r *trainer) allReduce(comm int, bytes float64) (ns int64) {
	if _, err := fmt.Sscan(r.send("price %d all-reduce %.0f -1", comm, bytes), &ns); err != nil {
		r.t.Fatal(err)
	}

	r.send("call %d all-reduce %.0f -1 0", comm, bytes)

	return ns
}

func (r *trainer) run(steps int) {
	r.send("group tag-0 0,1 tp")
	r.send("group tag-1 0,2 dp")
	r.send("communicator 2 0 tag-0")
	r.send("communicator -1 -1 tag-1")
	r.send("optimizer")

	if r.hasFalseStart {
		r.runCycle(1, warmUpSteps+4, func() { r.clockNS += r.allReduce(0, 8) })
	}

	r.runCycle(2, steps, func() { r.clockNS += r.allReduce(0, 30e6) + max(10e6, r.allReduce(1, 14e6)) })
}

func (r *trainer) runCycle(stepCalls, steps int, work func()) {
	work()

	for step := warmUpSteps; step <= steps; step++ {
		work()

		if step == warmUpSteps {
			r.send("cycle %d", stepCalls)
		}

		r.send("mark step")
		r.send("time %d", r.clockNS)

		if r.send("step") == "stop" {
			return
		}
	}
}

func newTestMeasurement() *measurement {
	model := &network.Model{NodeLink: &network.Link{Bandwidth: 10_000}, Network: &network.Link{Bandwidth: 1000}}
	job := network.Job{Shape: network.Shape{Nodes: 2, GPUsPerNode: 2}}
	p := &Prediction{Request: Request{Model: model, Job: job, Steps: 3}}

	return p.newMeasurement(0, func(string) {})
}

func TestExposedCommunicationByGroup(t *testing.T) {
	// A script of few steps is run once for each phase.
	for steps, wantRuns := range map[int]int{100: 1, 6: 3} {
		m := newTestMeasurement()
		runs := 0

		for ; m.nextPhase() != nil; runs++ {
			r := &trainer{t: t, session: newSession(m), hasFalseStart: true}
			r.run(steps)

			if err := r.collectSteps(); err != nil {
				t.Fatal(err)
			}
		}

		// Each all-reduce also has 7 µs of launch latency.
		got := m.summarise()
		dp, tp := got.Groups[0], got.Groups[1]

		if runs != wantRuns || !near(got.StepMS, 17.014) || !near(got.ExposedMS, 7.014) || !near(got.HiddenMS, 10) {
			t.Errorf("%d runs: %+v", runs, got)
		}

		if dp.Name != "dp" || dp.String() != "2×1" || !near(dp.ExposedMS, 4.007) || !near(tp.ExposedMS, 3.007) {
			t.Errorf("%+v", got.Groups)
		}
	}
}

func TestAScriptThatEndsWhileWarmingUpIsRefused(t *testing.T) {
	r := &trainer{t: t, session: newSession(newTestMeasurement())}
	r.run(warmUpSteps)

	if err := r.collectSteps(); err == nil || !strings.Contains(err.Error(), "ended after 2 steps") {
		t.Error(err)
	}
}
