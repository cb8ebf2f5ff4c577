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
	// supervisorName has no "gorun" in it, so that `pkill -9 gorun` spares the process that cleans up.
	supervisorName = "rank-supervisor"
	controlFD      = 3
	ticksAStall    = 10
	// killTimeout bounds the wait for processes that were sent SIGKILL. A GPU driver can hold one for seconds.
	killTimeout = 30 * time.Second
	// abandonOutputAfter is how long a stopped job waits for a reader that takes none of its output.
	abandonOutputAfter = 2 * time.Second
)

// command goes from the caller to the supervisor. The first holds the plan.
type command struct {
	Plan        *Plan
	HasChannels bool
	Signal      syscall.Signal
	Stop        bool
}

// event goes from the supervisor to the caller. The last holds the outcome.
type event struct {
	Started []started
	Exited  []exited
	Failed  bool
	Outcome *Outcome
}

type started struct{ Index, PID int }

type exited struct {
	Index int
	Exit  Exit
}

// SuperviseIfAsked returns false at once, unless [Start] started this process as a supervisor. Then
// it returns true when the job is over, and the program must exit.
func SuperviseIfAsked() bool {
	if len(os.Args) != 1 || os.Args[0] != supervisorName {
		return false
	}
	if err := supervise(); err != nil {
		fmt.Fprintf(os.Stderr, "gorun: supervisor: %v\n", err)
	}
	return true
}

type supervisor struct {
	plan     Plan
	output   *output
	spawner  *spawner
	events   *gob.Encoder
	news     event // not yet sent
	pids     []int // by index; 0 before the start and after the end
	indexOf  map[int]int
	early    []reaped // reaped before their start was reported
	left     int      // processes that have not ended
	starting int      // processes whose start has not been reported

	outcome   Outcome
	failed    int            // index of the failure
	stopWith  syscall.Signal // non-zero once the job is ending
	stopped   bool           // by the caller
	suspended bool
	abandoned bool // the caller died
	deadline  *time.Timer
	oomKills  int // in this cgroup, before the job
}

func supervise() error {
	_ = os.WriteFile("/proc/self/comm", []byte(supervisorName), 0) // only for ps
	// A scheduler signals every process of a job, but the caller decides what each signal means.
	// Catching, unlike ignoring, is not inherited; what the caller's caller ignores stays ignored.
	for _, s := range []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGPIPE} {
		if s != unix.SIGHUP || !signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	unix.CloseOnExec(controlFD)
	control := os.NewFile(controlFD, "control")
	decoder := gob.NewDecoder(control)
	var first command
	if decoder.Decode(&first) != nil {
		return nil // the caller died before anything began
	}
	commands := make(chan command)
	go func() {
		defer close(commands)
		for {
			var c command
			if decoder.Decode(&c) != nil {
				return
			}
			commands <- c
		}
	}()

	count := len(first.Plan.Specs)
	s := &supervisor{
		plan: *first.Plan, output: newOutput(*first.Plan), events: gob.NewEncoder(control),
		pids: make([]int, count), indexOf: map[int]int{}, left: count, starting: count,
		deadline: time.NewTimer(time.Hour),
	}
	s.deadline.Stop()
	s.oomKills = countOOMKills("/proc/self/cgroup", "/sys/fs/cgroup")
	s.spawner = startSpawning(s.plan, first.HasChannels, s.output)
	s.run(commands)
	return nil
}

func (s *supervisor) run(commands <-chan command) {
	children := make(chan os.Signal, 1)
	signal.Notify(children, unix.SIGCHLD)
	stallTicks := time.Tick(s.plan.Stall / ticksAStall) // nil without a limit
	for s.left > 0 {
		select {
		case <-stallTicks:
			s.checkStall()
		case result := <-s.spawner.results:
			s.noteStart(result)
		case <-children:
		case c, ok := <-commands:
			commands = s.obey(c, ok, commands)
		case err := <-s.output.failed:
			s.noteOutputFailure(err)
			s.stop(unix.SIGTERM)
		case <-s.deadline.C:
			if s.stopWith == unix.SIGKILL {
				s.outcome.Trouble = fmt.Sprintf("%d ranks outlived SIGKILL by %s; they are stuck in the kernel", s.left, killTimeout)
				s.left = 0
			}
			s.stop(unix.SIGKILL)
		}
		s.noteExits(reap())
		s.report()
	}
	killTree()
	s.flushOutput(commands)
	if s.outcome.Failure != nil {
		s.outcome.Failure.LastStderr = s.output.lastStderr(s.failed)
	}
	s.news.Outcome = &s.outcome
	if s.report(); s.abandoned && s.plan.Scratch != "" {
		os.RemoveAll(s.plan.Scratch)
	}
}

// obey returns the channel to go on listening to: nil once the caller is gone.
func (s *supervisor) obey(c command, ok bool, commands <-chan command) <-chan command {
	switch {
	case !ok:
		s.abandoned, s.stopped = true, true
		s.stop(unix.SIGKILL)
		return nil
	case c.Stop:
		s.stopped = true
		s.stop(c.Signal)
	default:
		s.suspended = c.Signal == unix.SIGSTOP || (s.suspended && c.Signal != unix.SIGCONT)
		// A rank's helpers must stop and continue with it, but SIGUSR1 would kill them.
		s.signalAll(c.Signal, c.Signal == unix.SIGSTOP || c.Signal == unix.SIGCONT)
	}
	return commands
}

func (s *supervisor) signalAll(signal syscall.Signal, groups bool) {
	for _, pid := range s.pids {
		if pid != 0 && (!groups || unix.Kill(-pid, signal) != nil) { // a rank may have left its group
			_ = unix.Kill(pid, signal)
		}
	}
}

func (s *supervisor) stop(signal syscall.Signal) {
	if s.stopWith == unix.SIGKILL {
		return
	}
	s.spawner.cancelled.Store(true)
	if signal == unix.SIGKILL {
		s.deadline.Reset(killTimeout)
	} else if s.stopWith == 0 {
		s.deadline.Reset(s.plan.Grace)
	}
	s.stopWith = signal
	s.signalAll(signal, true)
	s.signalAll(unix.SIGCONT, true) // a stopped process would not act on it
}

func (s *supervisor) noteStart(result spawned) {
	s.starting--
	s.news.Started = append(s.news.Started, started{result.index, result.pid})
	if result.err != nil {
		code := 126
		if errors.Is(result.err, unix.ENOENT) {
			code = 127
		}
		s.noteExit(result.index, Exit{Code: code, NotStarted: explainLimit(result.err).Error()})
		return
	}
	s.pids[result.index], s.indexOf[result.pid] = result.pid, result.index
	early := s.early
	s.early = nil
	if s.noteExits(early); s.stopWith != 0 && s.pids[result.index] != 0 {
		_ = unix.Kill(-result.pid, s.stopWith)
	}
}

func (s *supervisor) noteExits(all []reaped) {
	for _, r := range all {
		if index, isRank := s.indexOf[r.pid]; isRank {
			delete(s.indexOf, r.pid)
			s.noteExit(index, r.exit)
		} else if s.starting > 0 {
			s.early = append(s.early, r)
		}
	}
}

func (s *supervisor) noteExit(index int, exit Exit) {
	pid := s.pids[index]
	s.pids[index] = 0
	s.left--
	s.news.Exited = append(s.news.Exited, exited{index, exit})
	if exit.Status() != 0 && s.stopWith == 0 {
		s.outcome.Failure = &Failure{Rank: s.plan.Specs[index].Rank, Host: Hostname(), PID: pid, Exit: exit}
		s.outcome.Failure.OutOfMemory = (exit.Signal == unix.SIGKILL || exit.Code == 128+int(unix.SIGKILL)) &&
			countOOMKills("/proc/self/cgroup", "/sys/fs/cgroup") > s.oomKills
		s.failed, s.news.Failed = index, true
		s.stop(unix.SIGTERM)
	}
}

// checkStall counts ticks, not time, so that a job which was suspended is not taken for a stalled one.
func (s *supervisor) checkStall() {
	for index, pid := range s.pids {
		if pid != 0 && s.stopWith == 0 && !s.suspended && s.output.silence[index].Add(1) > ticksAStall {
			s.outcome.Silent = append(s.outcome.Silent, s.plan.Specs[index].Rank)
		}
	}
	if len(s.outcome.Silent) > 0 && s.stopWith == 0 {
		s.news.Failed = true
		s.stop(unix.SIGTERM)
	}
}

func (s *supervisor) noteOutputFailure(err error) {
	s.news.Failed = true
	if errors.Is(err, unix.EPIPE) {
		s.outcome.OutputClosed = true
	} else {
		s.outcome.Trouble = "the job's output could not be written: " + err.Error()
	}
}

// report sends the news, once there is nothing more to add to it at once.
func (s *supervisor) report() {
	hasNews := len(s.news.Started)+len(s.news.Exited) > 0 || s.news.Failed
	if s.news.Outcome == nil && (!hasNews || len(s.spawner.results) > 0) {
		return
	}
	if s.events.Encode(s.news) != nil {
		s.abandoned = true
	}
	s.news = event{}
}

// flushOutput waits for a slow reader as any program would, unless the job has been told to stop.
func (s *supervisor) flushOutput(commands <-chan command) {
	flushed := s.output.finish()
	for {
		var giveUp <-chan time.Time
		if s.abandoned {
			giveUp = time.After(abandonOutputAfter / 10)
		} else if s.stopped {
			giveUp = time.After(abandonOutputAfter)
		}
		select {
		case <-flushed:
			if len(s.output.failed) > 0 {
				s.noteOutputFailure(<-s.output.failed)
			}
			return
		case c, ok := <-commands:
			commands = s.obey(c, ok, commands)
		case <-giveUp:
			return
		}
	}
}
