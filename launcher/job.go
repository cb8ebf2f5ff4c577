package launcher

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/launcher/internal/headstart"
)

// lastEventsTimeout is how long a supervisor that takes no more commands has to send its last events.
const lastEventsTimeout = time.Second

// Job is a started set of processes. Its methods are safe for concurrent use.
type Job struct {
	Processes []*Process // in the order of the specs

	supervisor *supervisorProcess
	// isStandby says that [Standby.Close] will wait for the supervisor's exit, so that the job need not.
	isStandby bool

	activity chan uint64

	failed  atomic.Bool
	ending  chan struct{}
	done    chan struct{}
	outcome Outcome // valid once done is closed

	mu sync.Mutex // guards the sending of commands
}

// Process is one process of a job.
type Process struct {
	started chan struct{}
	pid     int // valid once started is closed

	exited chan struct{}
	exit   Exit // valid once exited is closed
}

// PID waits until the process has been started, and returns its ID, or 0 if it could not be started.
func (p *Process) PID() int {
	<-p.started

	return p.pid
}

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Exit waits for the process to end, and returns how it ended.
func (p *Process) Exit() Exit {
	<-p.exited

	return p.exit
}

// Start starts the job. The first process to fail ends it: the others get SIGTERM.
func Start(plan Plan, files Files) (*Job, error) {
	defer func() {
		for _, channel := range files.Channels {
			channel.Close()
		}
	}()

	if len(plan.Specs) == 0 || len(plan.Specs) > MaxProcesses {
		return nil, fmt.Errorf("a job has 1 to %d processes on a node, not %d", MaxProcesses, len(plan.Specs))
	}

	if count := len(files.Channels); count != 0 && count != len(plan.Specs) {
		return nil, fmt.Errorf("%d processes cannot have %d channels", len(plan.Specs), count)
	}

	// If the supervisor dies, its processes become our children, so that we can find and kill them.
	if err := becomeSubreaper(); err != nil {
		return nil, err
	}

	supervisor := files.Standby.take(files)
	isStandby := supervisor != nil

	if !isStandby {
		var err error

		supervisor, err = startSupervisor(files)
		if err != nil {
			return nil, err
		}
	}

	job := &Job{
		supervisor: supervisor,
		isStandby:  isStandby,
		activity:   make(chan uint64, 1),
		ending:     make(chan struct{}),
		done:       make(chan struct{}),
	}

	for range plan.Specs {
		job.Processes = append(job.Processes, &Process{started: make(chan struct{}), exited: make(chan struct{})})
	}

	go job.watch()

	job.sendPlan(plan, files.Channels)

	return job, nil
}

// sendPlan has the supervisor start the plan. channels is empty, or has a file for each spec.
func (j *Job) sendPlan(plan Plan, channels []*os.File) {
	for specs := range slices.Chunk(plan.Specs, specsPerCommand) {
		count := min(len(specs), len(channels))
		j.send(command{Specs: specs}, channels[:count]...)
		channels = channels[count:]
	}

	plan.Specs = nil
	j.send(command{Plan: &plan, TimerSlack: headstart.TimerSlack()})
}

// Signal forwards a signal to each process. The job goes on.
func (j *Job) Signal(signal syscall.Signal) { j.send(command{Signal: signal}) }

// Stop ends the job. It sends the signal to each process's group, and SIGKILL after the plan's Grace.
// A process that exits after Stop does not count as failed. Output that the console does not take within
// two seconds of the last exit is dropped, but still reaches the log files.
func (j *Job) Stop(signal syscall.Signal) { j.send(command{Signal: signal, Stop: true}) }

// Ending is closed as soon as the job fails, while the other processes may still be shutting down.
// For a job that does not fail, it is closed when the job is over.
func (j *Job) Ending() <-chan struct{} { return j.ending }

// Failed reports whether a process has failed or stalled, or the output could not be written.
func (j *Job) Failed() bool { return j.failed.Load() }

// Done is closed when the job is over.
func (j *Job) Done() <-chan struct{} { return j.done }

// Wait returns when every process and all of their descendants are gone, and their output is written.
func (j *Job) Wait() Outcome {
	<-j.done

	return j.outcome
}

func (j *Job) send(c command, files ...*os.File) {
	j.mu.Lock()
	defer j.mu.Unlock()

	deadlineErr := j.supervisor.control.SetWriteDeadline(time.Now().Add(killTimeout))
	writeErr := j.supervisor.send(c, files)

	if errors.Join(deadlineErr, writeErr) != nil {
		// The supervisor is gone or stuck. This makes watch give up on it, and report that.
		_ = j.supervisor.control.SetReadDeadline(time.Now().Add(lastEventsTimeout))
	}
}

// watch follows the supervisor until the job is over, and then releases everyone who waits.
func (j *Job) watch() {
	if outcome := j.readEvents(); outcome != nil {
		j.outcome = *outcome

		if j.isStandby {
			go func() { _ = j.supervisor.wait() }()
		} else {
			_ = j.supervisor.wait() // the outcome says all that matters
		}
	} else {
		j.outcome = j.cleanUpAfterSupervisor()
	}

	j.supervisor.control.Close()

	for _, process := range j.Processes {
		closeIfOpen(process.started)

		if !isClosed(process.exited) {
			process.exit = Exit{Signal: syscall.SIGKILL}
			close(process.exited)
		}
	}

	closeIfOpen(j.ending)
	close(j.done)
}

// readEvents applies the supervisor's events. It returns the outcome, or nil if the supervisor was lost first.
func (j *Job) readEvents() *Outcome {
	for {
		var e event
		if err := j.supervisor.events.Decode(&e); err != nil {
			return nil
		}

		for _, started := range e.Started {
			process := j.Processes[started.Index]
			process.pid = started.PID
			close(process.started)
		}

		for _, exited := range e.Exited {
			process := j.Processes[exited.Index]
			process.exit = exited.Exit
			close(process.exited)
		}

		if e.Activity != 0 {
			j.deliverActivity(e.Activity)
		}

		if e.Failed {
			j.failed.Store(true)
			closeIfOpen(j.ending)
		}

		if e.Outcome != nil {
			return e.Outcome
		}
	}
}

// cleanUpAfterSupervisor kills the processes of a supervisor that died or got stuck.
func (j *Job) cleanUpAfterSupervisor() Outcome {
	pid := j.supervisor.pid
	j.supervisor.kill() // it is dead already, unless it is stuck

	// Cmd.Wait would block on the pipes that the orphans still hold, so it comes after they are killed.
	_ = unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
	killOrphans(pid)

	err := j.supervisor.wait()

	return Outcome{Trouble: fmt.Sprintf("the supervisor died (%v), so the ranks were killed", err)}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// closeIfOpen closes a channel that only the calling goroutine ever closes.
func closeIfOpen(c chan struct{}) {
	if !isClosed(c) {
		close(c)
	}
}
