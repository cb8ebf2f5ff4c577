package predict

import (
	"cmp"
	"context"
	"io"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/plugins/host"
)

// measureWorkload runs fresh ranks for each phase. The harness times the steps.
func (p *Prediction) measureWorkload(ctx context.Context, m *measurement, output io.Writer) error {
	workload, err := p.planWorkload(ctx, m)
	if err != nil {
		return err
	}

	m.foundBy = "the workload"
	m.peakBytes = workload.DeviceBytes

	for m.nextPhase() != nil {
		s, ctx, err := p.startSession(ctx, m)
		if err != nil {
			return err
		}

		workload.Request.Request = p.rankRequest(0, s.socket)
		workload.Request.Stall = p.Stall

		measured, err := p.runWorkload(ctx, workload, m, output)
		if err := cmp.Or(s.close(), err); err != nil {
			return err
		}

		m.record(m.nextPhase(), []float64{measured.MSPerStep.Median}, measured.Steps, measured.callsAmong(s.calls))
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

// measuredCase is a workload's case, with when it was measured on the clock of [call.hostNS].
type measuredCase struct {
	*results.Case

	beganNS, endedNS int64
}

func (p *Prediction) runWorkload(
	ctx context.Context, workload *job.Workload, m *measurement, output io.Writer,
) (measured measuredCase, err error) {
	const traceEvents = 500_000

	run, err := workload.Start(ctx, output)
	if err != nil {
		return measured, err
	}

	defer func() {
		_, closeErr := run.Close(ctx)
		err = cmp.Or(err, closeErr)
	}()

	goal := harness.Goal{Duration: minPhaseTime}
	if p.Steps != 0 {
		goal = harness.Goal{Steps: max(p.Steps, harness.MinSteps)}
	}

	steps, err := run.Begin(ctx, m.caseName, goal)
	if err != nil {
		return measured, err
	}

	measured.beganNS = monotonicNS()

	if err := steps.Complete(ctx, func(float64) {}); err != nil {
		return measured, err
	}

	measured.endedNS = monotonicNS()

	const verify = false // the other ranks' data is invented

	measured.Case, err = run.Finish(ctx, steps, verify)
	if err != nil || !m.wantsTrace {
		return measured, err
	}

	m.wantsTrace = false // so no later phase is traced
	m.isTraced = true

	trace := harness.Trace{Dir: p.TraceDir, Steps: traceSteps, MaxEvents: traceEvents}
	warnings, err := run.Trace(ctx, m.caseName, trace)
	m.warn(warnings...)

	return measured, err
}

// callsAmong returns the calls of the measured steps. A workload's steps are alike, so any calls that do not divide
// among them came between batches of steps, to align the ranks.
func (c measuredCase) callsAmong(all []call) []call {
	counts := map[collective]int{}

	for _, one := range all {
		if one.hostNS >= c.beganNS && one.hostNS <= c.endedNS {
			counts[one.collective]++
		}
	}

	var calls []call
	for what, count := range counts {
		calls = append(calls, slices.Repeat([]call{{collective: what}}, count-count%c.Steps)...)
	}

	return calls
}

func monotonicNS() int64 {
	var now unix.Timespec

	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // it cannot fail for this clock

	return now.Nano()
}
