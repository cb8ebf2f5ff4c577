package launcher

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	stallChecksPerTimeout = 10
	// How long the last output waits for a reader that does not take it: after a stop, and after the
	// caller's death.
	stoppedFlushTimeout  = 2 * time.Second
	orphanedFlushTimeout = 200 * time.Millisecond
	// logFlushTimeout is how much longer it waits for the log files, whose file system may hang.
	logFlushTimeout = 10 * time.Second
)

// supervisor is the state of one job. Only the goroutine in [supervisor.run] touches it.
type supervisor struct {
	plan    Plan
	output  *output
	spawner *spawner

	commands <-chan command // nil once the caller is gone
	events   *gob.Encoder
	unsent   event

	pids        []int       // by index in the plan; 0 before the start and after the end
	indexOf     map[int]int // by PID
	unstarted   int         // processes whose start the spawner has not reported
	unfinished  int         // processes that have not ended
	reapedEarly []reapedChild

	stdinModes *unix.Termios // when the job began; nil unless standard input is a terminal
	activity   activityMeter

	outcome        Outcome
	failedIndex    int // of outcome.Failure
	oomKillsBefore int // in this cgroup, when the supervisor began

	suspended       bool
	stopSignal      syscall.Signal   // non-zero once the job is ending
	stopDeadline    <-chan time.Time // the end of the grace period, and then of the wait after SIGKILL
	stoppedByCaller bool
	callerDied      bool
	// killedByStop holds the stop signal that killed a process, by the ID of the process and so of its group.
	killedByStop map[int]syscall.Signal
}

// newSupervisor begins to start the plan's processes.
func newSupervisor(
	plan Plan, given inheritance, oomKills int, commands <-chan command, events *gob.Encoder,
) *supervisor {
	s := &supervisor{
		plan:       plan,
		output:     newOutput(plan),
		commands:   commands,
		events:     events,
		pids:       make([]int, len(plan.Specs)),
		indexOf:    map[int]int{},
		unstarted:  len(plan.Specs),
		unfinished: len(plan.Specs),
		stdinModes: readLineModes(),

		oomKillsBefore: oomKills,
		killedByStop:   map[int]syscall.Signal{},
	}
	s.spawner = startSpawner(plan, given, s.output)

	return s
}

// run supervises the job to its end, cleans up, and sends the outcome.
func (s *supervisor) run() {
	s.waitForProcesses()
	s.waitForWrappedPrograms()
	killDescendants()
	s.restoreTerminal()
	s.flushOutput()

	if s.outcome.Failure != nil {
		s.outcome.Failure.LastStderr = s.output.processes[s.failedIndex].stderrTail.lines()
	}

	s.unsent.Outcome = &s.outcome
	s.sendEvent()

	if s.callerDied && s.plan.Scratch != "" {
		os.RemoveAll(s.plan.Scratch)
	}
}

// waitForProcesses is the event loop. It returns when every process of the plan has ended.
func (s *supervisor) waitForProcesses() {
	childExited := make(chan os.Signal, 1)
	signal.Notify(childExited, unix.SIGCHLD)

	stallChecks := time.Tick(s.plan.Stall / stallChecksPerTimeout) // nil if there is no limit
	activityChecks := time.Tick(s.plan.ActivityInterval)

	for s.unfinished > 0 {
		select {
		case result := <-s.spawner.results:
			s.handleSpawn(result)
		case <-childExited:
			// Children are reaped below, after any event.
		case c, callerAlive := <-s.commands:
			s.handleCommand(c, callerAlive)
		case err := <-s.output.failures:
			s.recordOutputError(err)
			s.stop(unix.SIGTERM)
		case <-stallChecks:
			s.checkForStalls()
		case <-activityChecks:
			s.reportActivity()
		case <-s.stopDeadline:
			s.handleStopDeadline()
		}

		s.handleReaped(reapChildren())

		// Each event wakes the caller, which would take CPU time from the starts. So only a failure interrupts them.
		if s.unstarted == 0 || s.unsent.Failed {
			s.sendEvent()
		}
	}
}

func (s *supervisor) handleCommand(c command, callerAlive bool) {
	switch {
	case !callerAlive:
		s.commands = nil
		s.callerDied = true
		s.output.stopBlocking(dropWrite)
		s.stop(unix.SIGKILL)
	case c.Stop:
		s.stoppedByCaller = true
		s.output.stopBlocking(dropWrite) // a rank that prints while it shuts down must not wait for the reader
		s.stop(c.Signal)
	case c.Signal == unix.SIGSTOP || c.Signal == unix.SIGCONT:
		// A rank's children must stop and continue with it.
		s.suspended = c.Signal == unix.SIGSTOP
		s.signalGroups(c.Signal)
	case c.Signal == unix.SIGWINCH:
		s.output.resizeTerminals()
		s.signalProcesses(c.Signal)
	default:
		// Any other signal is for the ranks alone: SIGUSR1 would kill their children.
		s.signalProcesses(c.Signal)
	}
}

func (s *supervisor) signalProcesses(signal syscall.Signal) {
	for _, pid := range s.pids {
		if pid != 0 {
			_ = unix.Kill(pid, signal)
		}
	}
}

func (s *supervisor) signalGroups(signal syscall.Signal) {
	for _, pid := range s.pids {
		if pid == 0 {
			continue
		}

		if err := unix.Kill(-pid, signal); err != nil {
			_ = unix.Kill(pid, signal) // the process has left its group
		}
	}
}

func (s *supervisor) isStopping() bool { return s.stopSignal != 0 }

// stop ends the job with a signal. The first call begins the grace period.
func (s *supervisor) stop(signal syscall.Signal) {
	switch {
	case s.stopSignal == unix.SIGKILL:
		return
	case signal == unix.SIGKILL:
		s.stopDeadline = time.After(killTimeout)
	case !s.isStopping():
		s.stopDeadline = time.After(s.plan.Grace)
	}

	s.stopSignal = signal
	s.spawner.cancelled.Store(true)

	s.signalGroups(signal)
	s.signalGroups(unix.SIGCONT) // a suspended process would not act on the signal
}

// handleStopDeadline kills the processes that outlast their grace, and gives up on those that outlast SIGKILL.
func (s *supervisor) handleStopDeadline() {
	if s.stopSignal != unix.SIGKILL {
		s.stop(unix.SIGKILL)
		return
	}

	s.outcome.Trouble = fmt.Sprintf("%d ranks outlived SIGKILL by %s; they are stuck in the kernel",
		s.unfinished, killTimeout)
	s.unfinished = 0
}

func (s *supervisor) handleSpawn(result spawnResult) {
	s.unstarted--
	s.unsent.Started = append(s.unsent.Started, processStart{Index: result.index, PID: result.pid})

	if result.err != nil {
		s.handleExit(result.index, exitOfSpawnError(result.err))
		return
	}

	s.pids[result.index] = result.pid
	s.indexOf[result.pid] = result.index

	// The process may be one of those that were reaped before the spawner reported them.
	reapedEarly := s.reapedEarly
	s.reapedEarly = nil
	s.handleReaped(reapedEarly)

	// A process that started while the job was ending has missed the signal.
	if s.isStopping() && s.pids[result.index] != 0 {
		_ = unix.Kill(-result.pid, s.stopSignal)
	}
}

// handleReaped picks the plan's processes out of the reaped children. The others are orphaned descendants.
func (s *supervisor) handleReaped(children []reapedChild) {
	for _, child := range children {
		index, isKnown := s.indexOf[child.pid]

		switch {
		case isKnown:
			delete(s.indexOf, child.pid)
			s.handleExit(index, child.exit)
		case s.unstarted > 0:
			s.reapedEarly = append(s.reapedEarly, child)
		}
	}
}

func (s *supervisor) handleExit(index int, exit Exit) {
	pid := s.pids[index]
	s.pids[index] = 0
	s.unfinished--
	s.unsent.Exited = append(s.unsent.Exited, processExit{Index: index, Exit: exit})

	if s.isStopping() && exit.killedBy(s.stopSignal) {
		s.killedByStop[pid] = s.stopSignal
	}

	if exit.Status() == 0 || s.isStopping() {
		return
	}

	s.unsent.Failed = true
	s.stop(unix.SIGTERM)

	// SIGPIPE is how a program ends when its reader goes. One that ignores that signal fails in its own way.
	if s.output.lostDirectReader(index) {
		s.outcome.OutputClosed = true

		if exit.killedBy(unix.SIGPIPE) {
			return
		}
	}

	s.failedIndex = index
	s.outcome.Failure = &Failure{
		Rank:        s.plan.Specs[index].Rank,
		Host:        Hostname(),
		PID:         pid,
		Exit:        exit,
		OutOfMemory: exit.killedBy(unix.SIGKILL) && countOOMKills(ownCgroupFile, cgroupRoot) > s.oomKillsBefore,
	}
}

// checkForStalls ends the job if a process has been silent for too long. It counts checks rather than
// time, so that a job that was frozen as a whole is not taken for a stalled one.
func (s *supervisor) checkForStalls() {
	if s.isStopping() || s.suspended {
		return
	}

	for index, pid := range s.pids {
		if pid == 0 {
			continue
		}

		if s.output.processes[index].silentChecks.Add(1) > stallChecksPerTimeout {
			s.outcome.Silent = append(s.outcome.Silent, s.plan.Specs[index].Rank)
		}
	}

	if len(s.outcome.Silent) > 0 {
		s.unsent.Failed = true
		s.stop(unix.SIGTERM)
	}
}

func (s *supervisor) recordOutputError(err error) {
	s.unsent.Failed = true

	if errors.Is(err, unix.EPIPE) {
		s.outcome.OutputClosed = true
		return
	}

	s.outcome.Trouble = "the job's output could not be written: " + err.Error()
}

// sendEvent tells the caller what has happened since the last event, if anything has.
func (s *supervisor) sendEvent() {
	if s.unsent.isEmpty() {
		return
	}

	if err := s.events.Encode(s.unsent); err != nil {
		s.callerDied = true
	}

	s.unsent = event{}
}

// flushOutput waits until the last output is written. It waits for a slow reader as any program would,
// unless the job has been told to stop. The log files are completed in either case.
func (s *supervisor) flushOutput() {
	logged, shown := s.output.finish()
	s.waitForConsole(shown)

	if !isClosed(logged) {
		select {
		case <-logged:
		case <-time.After(logFlushTimeout):
			s.outcome.Trouble = fmt.Sprintf("a log file is incomplete: writing it took over %s", logFlushTimeout)
		}
	}

	for len(s.output.failures) > 0 {
		s.recordOutputError(<-s.output.failures)
	}
}

func (s *supervisor) waitForConsole(shown <-chan struct{}) {
	var deadline <-chan time.Time

	for {
		if deadline == nil || s.callerDied {
			deadline = s.flushDeadline()
		}

		select {
		case <-shown:
			return
		case <-deadline:
			return
		case c, callerAlive := <-s.commands:
			s.handleCommand(c, callerAlive)
		}
	}
}

// flushDeadline returns a channel that says when to abandon the output, or nil for never.
func (s *supervisor) flushDeadline() <-chan time.Time {
	switch {
	case s.callerDied:
		return time.After(orphanedFlushTimeout)
	case s.stoppedByCaller:
		return time.After(stoppedFlushTimeout)
	default:
		return nil
	}
}
