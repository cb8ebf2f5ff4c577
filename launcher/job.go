// Package launcher runs a set of processes as one job: specs go in, and an outcome comes out.
//
// The processes are children of a supervisor, which may be the calling program run again; so main
// must begin with [SuperviseIfAsked]. The supervisor is a subreaper in a session of its own. It kills its
// whole tree when the job ends or the caller dies, and the caller does the same if the supervisor
// dies. That is how nothing outlives a SIGKILL, without root.
package launcher

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// MaxProcesses is the most processes that one job has on a node.
const MaxProcesses = 4096

// Spec describes one process.
type Spec struct {
	Rank int
	Path string   // the executable, already looked up
	Args []string // with argv[0]
	Env  []string // KEY=VALUE, over the job's
	CPUs []int    // where it may run; empty for wherever the caller may

	Stdout, Stderr Route
}

// Route says where one of a process's streams goes. The zero value is the job's own stream, as it is.
type Route struct {
	Tag    string // put before each line on the job's stream
	File   string // a file that gets all of it, without the tag
	Hidden bool   // keep it off the job's stream
}

// Plan is what the supervisor is told.
type Plan struct {
	Specs []Spec
	Env   []string
	// Grace is how long the processes have between the signal that ends the job and SIGKILL.
	Grace time.Duration
	// Stall, if not zero, ends the job when a process has written nothing for so long.
	Stall time.Duration
	// Scratch is a directory for the supervisor to remove if the caller dies.
	Scratch string
}

// Files are a job's connections to its caller. Each may be left nil.
type Files struct {
	Stdin          *os.File // rank 0's; the others read nothing
	Stdout, Stderr io.Writer
	// Channels holds one file a process, which becomes its descriptor 3. Start closes them.
	Channels []*os.File
}

// Job is a started set of processes. Its methods are safe for concurrent use.
type Job struct {
	Processes []*Process // in the order of the specs

	supervisor *exec.Cmd
	control    *os.File
	ending     chan struct{}
	done       chan struct{}
	failed     atomic.Bool
	outcome    Outcome

	mu       sync.Mutex
	commands *gob.Encoder
}

// Process is one process of a job.
type Process struct {
	pid             int
	started, exited chan struct{}
	exit            Exit
}

// PID waits until the process has been started. It is 0 if it never was.
func (p *Process) PID() int {
	<-p.started
	return p.pid
}

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Exit waits for the process to end, and says how it did.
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
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("becoming a subreaper: %w", err)
	}
	ours, theirs, err := SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	supervisor := &exec.Cmd{
		Path:        supervisorPath(),
		Args:        []string{supervisorName},
		Stdout:      files.Stdout,
		Stderr:      files.Stderr,
		ExtraFiles:  append([]*os.File{theirs}, files.Channels...),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		WaitDelay:   killTimeout,
	}
	if files.Stdin != nil {
		supervisor.Stdin = files.Stdin
	}
	if err := supervisor.Start(); err != nil {
		ours.Close()
		return nil, fmt.Errorf("starting the supervisor: %w", err)
	}
	j := &Job{
		supervisor: supervisor, control: ours, commands: gob.NewEncoder(ours),
		ending: make(chan struct{}), done: make(chan struct{}),
	}
	for range plan.Specs {
		j.Processes = append(j.Processes, &Process{started: make(chan struct{}), exited: make(chan struct{})})
	}
	go j.follow()
	j.send(command{Plan: &plan, HasChannels: len(files.Channels) > 0})
	return j, nil
}

// companion is the path, from the executable's directory, of a program that is only the supervisor.
// The Makefile sets it through the linker, so that it is used only where both were built together.
var companion string

func supervisorPath() string {
	if executable, err := os.Executable(); err == nil && companion != "" {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(executable), companion)); err == nil {
			return path
		}
	}
	return "/proc/self/exe"
}

// SocketPair returns two connected sockets: one that the caller can give deadlines and close during
// a read, and one in blocking mode for a child.
func SocketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = unix.SetNonblock(fds[0], true)
	}
	if err != nil {
		return nil, nil, explainLimit(fmt.Errorf("socketpair: %w", err))
	}
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}

func explainLimit(err error) error {
	switch {
	case errors.Is(err, unix.EMFILE):
		return fmt.Errorf("%w; raise `ulimit -n` or start fewer ranks", err)
	case errors.Is(err, unix.EAGAIN):
		return fmt.Errorf("%w; raise `ulimit -u` or start fewer ranks", err)
	}
	return err
}

func (j *Job) send(c command) {
	j.mu.Lock()
	defer j.mu.Unlock()
	// If this fails the supervisor is gone or stuck, and follow reports it.
	if errors.Join(j.control.SetWriteDeadline(time.Now().Add(killTimeout)), j.commands.Encode(c)) != nil {
		_ = j.control.SetReadDeadline(time.Now().Add(time.Second))
	}
}

// Signal passes a signal to each process, and the job goes on.
func (j *Job) Signal(signal syscall.Signal) { j.send(command{Signal: signal}) }

// Stop sends a signal to each process's group, and SIGKILL once the grace has passed. Exits after
// that are not failures.
func (j *Job) Stop(signal syscall.Signal) { j.send(command{Signal: signal, Stop: true}) }

// Ending is closed when a process fails, and at the latest when the job is over.
func (j *Job) Ending() <-chan struct{} { return j.ending }

// Failed reports whether a process has failed or stalled, or the output has.
func (j *Job) Failed() bool { return j.failed.Load() }

// Done is closed when the job is over.
func (j *Job) Done() <-chan struct{} { return j.done }

// Wait returns when every process and all of their descendants are gone, and their output is written.
func (j *Job) Wait() Outcome {
	<-j.done
	return j.outcome
}

func (j *Job) follow() {
	events := gob.NewDecoder(j.control)
	var outcome *Outcome
	for outcome == nil {
		var e event
		if events.Decode(&e) != nil {
			break
		}
		for _, start := range e.Started {
			j.Processes[start.Index].pid = start.PID
			close(j.Processes[start.Index].started)
		}
		for _, end := range e.Exited {
			j.Processes[end.Index].exit = end.Exit
			close(j.Processes[end.Index].exited)
		}
		if e.Failed {
			j.failed.Store(true)
			closeOnce(j.ending)
		}
		outcome = e.Outcome
	}
	if outcome == nil {
		_ = j.supervisor.Process.Kill() // it is dead already, unless it is stuck
		// Wait would block on pipes that the orphans still hold.
		_ = unix.Waitid(unix.P_PID, j.supervisor.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
		killOrphans(j.supervisor.Process.Pid)
	}
	err := j.supervisor.Wait()
	if outcome == nil {
		outcome = &Outcome{Trouble: fmt.Sprintf("the supervisor died (%v), so the ranks were killed", err)}
	}
	j.control.Close()
	j.outcome = *outcome
	for _, p := range j.Processes {
		closeOnce(p.started)
		select {
		case <-p.exited:
		default:
			p.exit = Exit{Signal: syscall.SIGKILL}
			close(p.exited)
		}
	}
	closeOnce(j.ending)
	close(j.done)
}

// closeOnce is for channels that one goroutine alone closes.
func closeOnce(c chan struct{}) {
	select {
	case <-c:
	default:
		close(c)
	}
}
