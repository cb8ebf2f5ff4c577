package launcher

import (
	"os"
	"sync/atomic"
)

// Standby is a supervisor that starts up while its caller is still working out the plan, which saves a few
// milliseconds. Put it in [Files]. The first [Start] with the same three streams uses it, and any other starts a
// supervisor as usual. A nil Standby is valid, and holds none.
type Standby struct {
	stdin, stdout, stderr *os.File

	started    chan struct{}
	supervisor *supervisorProcess // valid once started is closed; nil if it could not be started
	isTaken    atomic.Bool
}

// NewStandby begins to start a supervisor, and returns at once. It returns nil unless the console is made of files.
func NewStandby(files Files) *Standby {
	stdout, _ := files.Stdout.(*os.File)
	stderr, _ := files.Stderr.(*os.File)

	if stdout == nil || stderr == nil {
		return nil
	}

	s := &Standby{stdin: files.Stdin, stdout: stdout, stderr: stderr, started: make(chan struct{})}

	go func() {
		defer close(s.started)

		// If either of these fails, Start meets the same error and reports it.
		s.supervisor, _ = startSupervisor(files)
		if s.supervisor != nil {
			_ = s.supervisor.send(command{}, nil) // gob is slow with its first message, on both sides
		}
	}()

	return s
}

// take returns the supervisor, or nil if there is none for these files.
func (s *Standby) take(files Files) *supervisorProcess {
	hasSameStreams := s != nil && files.Stdin == s.stdin && files.Stdout == s.stdout && files.Stderr == s.stderr
	if !hasSameStreams || s.isTaken.Swap(true) {
		return nil
	}

	<-s.started

	return s.supervisor
}

// Close ends the supervisor if no job has used it, and waits for it to exit. A job that has used it must be over.
func (s *Standby) Close() {
	if s == nil {
		return
	}

	<-s.started

	if s.supervisor == nil {
		return
	}

	if !s.isTaken.Swap(true) {
		_ = s.supervisor.process.Kill() // it has started nothing
		s.supervisor.control.Close()
	}

	_ = s.supervisor.wait() // a job's outcome has said all that matters
}
