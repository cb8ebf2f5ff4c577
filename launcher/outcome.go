package launcher

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Exit statuses, as a shell gives them.
const (
	statusNotExecutable = 126
	statusNotFound      = 127
	statusSignalBase    = 128 // plus the number of the signal that killed the process
)

// Exit is how a process ended. The zero value is success.
type Exit struct {
	Code       int
	Signal     syscall.Signal // non-zero if a signal killed it
	NotStarted string         // why it could not be started, if it could not
}

// Status returns the exit status as a shell gives it.
func (e Exit) Status() int {
	if e.Signal != 0 {
		return statusSignalBase + int(e.Signal)
	}

	return e.Code
}

// String describes the exit, to follow the process's name: "exited with status 3".
func (e Exit) String() string {
	switch {
	case e.NotStarted != "":
		return "could not be started: " + e.NotStarted
	case e.Signal != 0:
		return "was killed by " + SignalName(e.Signal)
	default:
		return fmt.Sprintf("exited with status %d", e.Code)
	}
}

// killedBy reports whether the signal killed the process, or a child whose status it passed on as a shell does.
func (e Exit) killedBy(signal syscall.Signal) bool {
	return e.Status() == statusSignalBase+int(signal)
}

// SignalName returns a name such as SIGTERM.
func SignalName(signal syscall.Signal) string {
	if name := unix.SignalName(signal); name != "" {
		return name
	}

	return fmt.Sprintf("signal %d", int(signal))
}

// Failure is the first process of a job to fail.
type Failure struct {
	Rank int
	Host string
	PID  int // 0 if it could not be started
	Exit Exit
	// LastStderr holds the last lines of its standard error.
	LastStderr []string
	// OutOfMemory says that it died of SIGKILL, and that the kernel's OOM killer has acted in this
	// cgroup since the job began.
	OutOfMemory bool
}

func (f *Failure) Error() string {
	var text strings.Builder

	fmt.Fprintf(&text, "rank %d on %s", f.Rank, f.Host)

	if f.PID != 0 {
		fmt.Fprintf(&text, " (pid %d)", f.PID)
	}

	fmt.Fprintf(&text, " %s", f.Exit)

	if f.OutOfMemory {
		text.WriteString(", because the host ran out of memory (OOM kill)")
	}

	return text.String() + f.LastWords()
}

// LastWords formats LastStderr as a quotation to append to a sentence. It is "" if there are no lines.
func (f *Failure) LastWords() string {
	if len(f.LastStderr) == 0 {
		return ""
	}

	return "; its last lines on stderr:\n  | " + strings.Join(f.LastStderr, "\n  | ")
}

// ExitStatus returns the status that the job should end with.
func (f *Failure) ExitStatus() int { return f.Exit.Status() }

// Outcome is how a job ended. The zero value is success, or a job that the caller stopped.
type Outcome struct {
	// Failure is the first process to fail, if one did.
	Failure *Failure
	// OutputClosed says that the reader of the job's output went away, which ended the job.
	// There may be a Failure too. Another attempt would have no reader either.
	OutputClosed bool
	// Silent lists the ranks that stalled: they wrote nothing for the plan's Stall, which ended the job.
	Silent []int
	// Trouble describes an error of the launcher's own, such as output that could not be written.
	Trouble string
}

// ErrOutputClosed is the error of an [Outcome] whose output was closed.
var ErrOutputClosed = errors.New("the job's output was closed")

// SupervisorError is the error of an [Outcome] that has Trouble: the fault is the node's, and not a process's.
type SupervisorError string

func (e SupervisorError) Error() string { return string(e) }

// Err returns the outcome as an error, or nil for success.
func (o Outcome) Err() error {
	switch {
	case o.Failure != nil:
		return o.Failure
	case o.OutputClosed:
		return ErrOutputClosed
	case len(o.Silent) > 0:
		return fmt.Errorf("ranks %v were silent for too long", o.Silent)
	case o.Trouble != "":
		return SupervisorError(o.Trouble)
	default:
		return nil
	}
}

// Hostname returns the name by which this node appears in messages and results.
func Hostname() string {
	name, err := os.Hostname()
	if err != nil || name == "" {
		return "localhost"
	}

	return name
}
