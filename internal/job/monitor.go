package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
)

// A program's ranks are checked for the interposer at this interval, this many times. Two checks in
// a row must miss it, because one may fall in the middle of an exec.
const (
	loadCheckInterval = 50 * time.Millisecond
	loadChecks        = 8
)

// monitor watches one attempt's ranks on this node, whether they run a program or a workload. It
// stops them when the job is cancelled or one of them breaks a rule, tells the other nodes of a
// failure as soon as it is known, and says in the end why the attempt failed.
type monitor struct {
	node    *Node
	request Request
	plan    *launchPlan
	ranks   *launcher.Job

	// killDelay is zero for a program, whose ranks are signalled as soon as the job is cancelled.
	// A workload's ranks are wound down by the harness, and are killed if that takes longer than this.
	killDelay time.Duration

	calls *rankCalls // nil for a program

	hung atomic.Pointer[failure.Error] // set if the job hung, which explains whatever the ranks do afterwards

	done       chan struct{} // closed when the ranks have ended, after which stopReason may be read
	stopReason error         // why the monitor stopped the ranks, if it did

	missedInterposer map[int]bool // by local rank: it lacked the interposer at the last check
	warnedUnverified bool
}

// start begins to watch in the background.
func (m *monitor) start(ctx context.Context) {
	m.done = make(chan struct{})
	m.missedInterposer = map[int]bool{}
	m.node.signals.add(m)
	waitsForRanks.Add(1)

	go func() {
		defer close(m.done)
		defer waitsForRanks.Add(-1)
		defer m.node.signals.remove(m)

		m.watch(ctx)
	}()
}

func (m *monitor) isProgram() bool { return m.calls == nil }

// watch returns when the ranks have ended. A channel that is nil is an event that cannot come, or has come already.
func (m *monitor) watch(ctx context.Context) {
	var (
		cancelled   = ctx.Done()
		rankFailed  = m.ranks.Ending()
		mpiFailed   <-chan error
		killTimer   <-chan time.Time
		loadTimer   <-chan time.Time
		checksSoFar int
	)

	if m.plan.pmi != nil {
		m.plan.pmi.Serve(ctx, m.ranks)
		mpiFailed = m.plan.pmi.Failures()
	}

	// A workload is checked once, after its handshake, when its ranks are sure to be past exec.
	if m.isProgram() && len(m.plan.interposer.Libraries) > 0 {
		loadTimer = time.After(loadCheckInterval)
	}

	hangs := m.startHangWatcher(ctx)
	if hangs != nil {
		defer func() { hangs.Close(ctx, m.stopReason == nil && !m.ranks.Failed()) }()
	}

	for {
		select {
		case <-m.ranks.Done():
			return

		case activity := <-m.ranks.Activity():
			m.checkForHang(ctx, hangs, activity)

		case <-rankFailed:
			rankFailed = nil

			// The full account waits for the other ranks' grace. The other nodes must not.
			if m.ranks.Failed() {
				m.tellOtherNodes(failure.Errorf(failure.RankFailed, "a rank failed on %s", launcher.Hostname()))
			}

		case <-cancelled:
			cancelled = nil

			if m.isProgram() {
				cause := context.Cause(ctx)
				m.stop(cause, cmp.Or(asFailure(cause).Signal, syscall.SIGTERM))
			} else {
				killTimer = time.After(m.killDelay)
			}

		case <-killTimer:
			m.stop(context.Cause(ctx), syscall.SIGKILL)

		case err := <-mpiFailed:
			m.fail(err, syscall.SIGTERM)

		case <-loadTimer:
			checksSoFar++
			if checksSoFar < loadChecks {
				loadTimer = time.After(loadCheckInterval)
			}

			m.checkProgramLoaded()
		}
	}
}

// stop ends the ranks. The first reason given is the attempt's.
func (m *monitor) stop(reason error, signal syscall.Signal) {
	m.stopReason = cmp.Or(m.stopReason, reason)
	m.ranks.Stop(signal)
}

// fail ends the attempt on every node, unless it is ending already.
func (m *monitor) fail(reason error, signal syscall.Signal) {
	if m.stopReason != nil || m.ranks.Failed() {
		return
	}

	m.stop(reason, signal)
	m.tellOtherNodes(reason)
}

func (m *monitor) tellOtherNodes(reason error) {
	if m.request.Placement.Fail != nil {
		m.request.Placement.Fail(reason)
	}
}

// checkProgramLoaded ends the attempt if a rank lacks the interposer now, and lacked it at the last check too.
func (m *monitor) checkProgramLoaded() {
	for local, process := range m.ranks.Processes {
		select {
		case <-process.Exited():
			continue
		default:
		}

		err := m.plan.checkLoaded(local, process)
		missedBefore := m.missedInterposer[local]
		m.missedInterposer[local] = err != nil

		switch {
		case err == nil || !missedBefore:
		case m.request.mayRunUnverified(err):
			m.warnUnverified(err)
		default:
			m.fail(err, syscall.SIGKILL)

			return
		}
	}
}

func (m *monitor) warnUnverified(err error) {
	if !m.warnedUnverified {
		m.node.Log.Warn(err.Error())
		m.warnedUnverified = true
	}
}

// checkLoaded fails unless a running rank has the interposer's libraries.
func (p *launchPlan) checkLoaded(local int, process *launcher.Process) error {
	err := p.interposer.CheckLoaded(process.PID())
	if err == nil {
		return nil
	}

	rank := p.Specs[local].Rank
	host := launcher.Hostname()

	return failure.New(failure.Other, fmt.Errorf("rank %d on %s: %w", rank, host, err)).At(rank, host)
}

// mayRunUnverified reports whether the error of a load check deserves only a warning. A rank that
// hides its memory maps may well have the interposer, but a comparison needs proof.
func (r Request) mayRunUnverified(err error) bool {
	return errors.Is(err, interpose.ErrUnverified) && !r.Comparison
}

// wait waits for the ranks to end, and returns why the attempt failed, or nil if it did not.
func (m *monitor) wait() error {
	<-m.done

	outcome := m.ranks.Wait()

	if hung := m.hung.Load(); hung != nil {
		hung.Restartable = !outcome.OutputClosed

		return hung
	}

	if len(outcome.Silent) > 0 {
		host := launcher.Hostname()
		stall := fmt.Errorf("%s on %s wrote nothing for the --stall-timeout of %s "+
			"(--hang-timeout watches the job as a whole, and shows where each rank is)",
			rendezvous.NameRanks(outcome.Silent), host, m.plan.Stall)

		stalled := failure.New(failure.Stall, stall).At(outcome.Silent[0], host)
		stalled.Restartable = !outcome.OutputClosed

		return stalled
	}

	if failed := outcome.Failure; failed != nil {
		// Python's own record of the exception is cleaner than the end of its standard error.
		if traceback := readTraceback(m.plan.Specs[failed.Rank-m.plan.world.FirstRank]); traceback != nil {
			failed.LastStderr = traceback
		}
	}

	if err := cmp.Or(outcome.Err(), m.stopReason); err != nil {
		failed := asFailure(err)
		failed.Restartable = failed.Restartable && !outcome.OutputClosed // nobody would read another attempt

		return failed
	}

	if m.plan.pmi != nil {
		return m.plan.pmi.LastFailure()
	}

	return nil
}
