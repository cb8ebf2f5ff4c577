package predict

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/plugins/host"
)

// turn is how long one of a workload's two ranks runs before the other.
const turn = 25 * time.Millisecond

// workloadRank is a workload's one rank, whose steps the harness times.
type workloadRank struct {
	session *session
	ctx     context.Context // ends if the session fails
	run     *job.Run
	steps   *harness.Measurement
	// turnsMS holds the mean step of each turn.
	turnsMS []float64
}

// measureWorkload has a second rank, with free communication, take turns with the first. So drift in the machine's
// speed does not pass for exposed communication.
func (p *Prediction) measureWorkload(ctx context.Context, m *measurement, output io.Writer) error {
	workload, err := p.planWorkload(ctx, m)
	if err != nil {
		return err
	}

	m.foundBy = "the workload"
	m.peakBytes = workload.DeviceBytes

	modelled, free := &workloadRank{}, &workloadRank{}
	ranks := []*workloadRank{modelled}

	err = p.startRank(ctx, modelled, *workload, m, output)
	if err == nil && modelled.session.communicates.Load() {
		unpriced := p.newMeasurement(0, m.say)
		unpriced.caseName = m.caseName
		unpriced.phases[0].freesAll = true

		ranks = append(ranks, free)
		err = p.startRank(ctx, free, *workload, unpriced, output)
	}

	var (
		steps            int
		beganNS, endedNS int64
		warnings         []string
	)

	if err == nil {
		beganNS = monotonicNS()
		steps, err = takeTurns(ranks)
		endedNS = monotonicNS()
	}

	if err == nil && m.wantsTrace {
		const events = 500_000

		trace := harness.Trace{Dir: p.TraceDir, Steps: traceSteps, MaxEvents: events}
		warnings, err = modelled.run.Trace(modelled.ctx, m.caseName, trace)
	}

	if err := modelled.close(free.close(err)); err != nil {
		return err
	}

	m.warn(warnings...)
	m.isTraced = m.wantsTrace

	calls := callsOfSteps(modelled.session.calls, beganNS, endedNS, steps, len(modelled.turnsMS))
	m.record(m.phases[0], modelled.turnsMS, steps, calls)

	m.phases = m.phases[:1]
	if len(free.turnsMS) > 0 {
		m.phases = append(m.phases, &phase{free: m.groups, stepsMS: free.turnsMS})
	}

	return nil
}

// planWorkload also chooses the case.
func (p *Prediction) planWorkload(ctx context.Context, m *measurement) (*job.Workload, error) {
	if p.Name() == "ipc-ring" {
		return nil, refusal("ipc-ring's ranks read one another's memory, which bypasses NCCL")
	}

	request := *p.Workload
	request.Request = p.rankRequest(0, "")
	request.Limits.MemoryBytes = 0 // so that a workload over the cap is a result, and not a mistake

	workload, err := p.node.PlanWorkload(ctx, request)
	if err := cmp.Or(err, p.node.ClosePlugins(host.Workload)); err != nil {
		return nil, err
	}

	if workload.DeviceBytes > p.Rank.Limits.MemoryBytes {
		return nil, errOutOfMemory
	}

	cases := workload.Runnable()
	if len(cases) == 0 {
		return nil, failure.Usagef("%s has nothing to run: %s", p.Name(), workload.Skipped[workload.Cases[0]])
	}

	m.caseName = cases[len(cases)-1]
	if len(cases) > 1 {
		m.warn("only the last of the workload's cases is predicted, " + m.caseName + "; choose with --case")
	}

	return workload, nil
}

// startRank starts a rank and warms it up. The caller must close it, even after an error.
func (p *Prediction) startRank(
	ctx context.Context, r *workloadRank, workload job.Workload, m *measurement, output io.Writer,
) (err error) {
	r.session, r.ctx, err = p.startSession(ctx, m)
	if err != nil {
		return err
	}

	workload.Request.Request = p.rankRequest(0, r.session.socket)
	workload.Request.Stall = p.Stall

	r.run, err = workload.Start(r.ctx, output)
	if err != nil {
		return err
	}

	goal := harness.Goal{Duration: minPhaseTime}
	if p.Steps != 0 {
		goal = harness.Goal{Steps: max(p.Steps, harness.MinSteps)}
	}

	r.steps, err = r.run.Begin(r.ctx, m.caseName, goal)

	return err
}

// takeTurns measures until the first rank has reached its goal, and returns how many steps that took.
func takeTurns(ranks []*workloadRank) (int, error) {
	first := ranks[0]

	for first.steps.Progress() < 1 {
		for _, r := range ranks {
			step, err := r.steps.Batch(r.ctx, turn)
			if err != nil {
				return 0, err
			}

			r.turnsMS = append(r.turnsMS, float64(step)/float64(time.Millisecond))
		}
	}

	const verify = false // the other ranks' data is invented

	measured, err := first.run.Finish(first.ctx, first.steps, verify)
	if err != nil {
		return 0, err
	}

	return measured.Steps, nil
}

// close ends whatever has started. The session's own error comes first, since it would be the cause of the others.
func (r *workloadRank) close(err error) error {
	if r.run != nil {
		_, closeErr := r.run.Close(r.ctx)
		err = cmp.Or(err, closeErr)
	}

	if r.session != nil {
		err = cmp.Or(r.session.close(), err)
	}

	return err
}

// callsOfSteps returns the calls of the steps that ran between two times. A workload's steps are alike, so a barrier
// in each turn, and any calls that do not divide among the steps, only aligned the ranks.
func callsOfSteps(all []call, beganNS, endedNS int64, steps, turns int) []call {
	counts := map[collective]int{}

	for _, c := range all {
		if c.hostNS >= beganNS && c.hostNS <= endedNS {
			counts[c.collective]++
		}
	}

	var calls []call

	for what, count := range counts {
		if count != turns || what.bytes > barrierBytes {
			calls = append(calls, slices.Repeat([]call{{collective: what}}, count-count%steps)...)
		}
	}

	return calls
}

func monotonicNS() int64 {
	var now unix.Timespec

	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // it cannot fail for this clock

	return now.Nano()
}
