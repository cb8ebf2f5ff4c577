package launcher

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Exit is how a process ended. The zero value is success.
type Exit struct {
	Code       int
	Signal     syscall.Signal // non-zero if a signal killed it
	NotStarted string         // why it could not be started
}

// Status returns the exit status as a shell gives it.
func (e Exit) Status() int {
	if e.Signal != 0 {
		return 128 + int(e.Signal)
	}
	return e.Code
}

func (e Exit) String() string {
	switch {
	case e.NotStarted != "":
		return "could not be started: " + e.NotStarted
	case e.Signal != 0:
		return "was killed by " + SignalName(e.Signal)
	}
	return fmt.Sprintf("exited with status %d", e.Code)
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
	Rank       int
	Host       string
	PID        int
	Exit       Exit
	LastStderr []string
	// OutOfMemory says that SIGKILL came while the kernel was killing for memory in this cgroup.
	OutOfMemory bool
}

func (f *Failure) Error() string {
	var text strings.Builder
	fmt.Fprintf(&text, "rank %d on %s", f.Rank, f.Host)
	if f.PID != 0 {
		fmt.Fprintf(&text, " (pid %d)", f.PID)
	}
	if fmt.Fprintf(&text, " %s", f.Exit); f.OutOfMemory {
		text.WriteString(", because the host ran out of memory (OOM kill)")
	}
	return text.String() + f.LastWords()
}

// LastWords quotes the end of the process's standard error, to follow a sentence; or returns "".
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
	Failure *Failure
	// OutputClosed says that the reader of the job's output went away, which ended the job.
	OutputClosed bool
	// Silent lists the ranks whose silence ended the job.
	Silent []int
	// Trouble is a fault of the launcher's own, such as output that could not be written.
	Trouble string
}

// ErrOutputClosed is the error of an [Outcome] whose output was closed.
var ErrOutputClosed = errors.New("the job's output was closed")

// Err returns nil for success.
func (o Outcome) Err() error {
	switch {
	case o.Failure != nil:
		return o.Failure
	case o.OutputClosed:
		return ErrOutputClosed
	case len(o.Silent) > 0:
		return fmt.Errorf("ranks %v were silent for too long", o.Silent)
	case o.Trouble != "":
		return errors.New(o.Trouble)
	}
	return nil
}

// Hostname returns the name by which this node appears in messages and results.
func Hostname() string {
	if name, err := os.Hostname(); err == nil && name != "" {
		return name
	}
	return "localhost"
}
