package launcher

import (
	"os"
	"sync"
	"sync/atomic"

	"github.com/gorun/gorun/launcher/internal/headstart"
)

// Standby is a supervisor that was started along with this program, before there was a plan for it. Put it in [Files].
// The first [Start] with this process's own three streams uses it, and any other starts a supervisor as usual.
// A nil Standby is valid, and holds none.
type Standby struct {
	supervisor *supervisorProcess
	greeting   sync.WaitGroup
	isTaken    atomic.Bool
}

// ClaimStandby returns the program's standby, which the caller must close. It returns nil if there is none, as in any
// program but a gorun that was built with its companion supervisor.
func ClaimStandby() *Standby {
	early := headstart.Take()
	if early == nil {
		return nil
	}

	control := pollableSocket(early.Control)
	wait := func() error { return waitForChild(early.PID) }

	standby := &Standby{supervisor: newSupervisorProcess(early.PID, wait, control)}
	standby.greeting.Go(standby.supervisor.greet)

	return standby
}

// take returns the supervisor, or nil if there is none for these files.
func (s *Standby) take(files Files) *supervisorProcess {
	hasOwnStreams := files.Stdin == os.Stdin && files.Stdout == os.Stdout && files.Stderr == os.Stderr
	if s == nil || !hasOwnStreams || s.isTaken.Swap(true) {
		return nil
	}

	s.greeting.Wait()

	return s.supervisor
}

// Close ends the supervisor if no job has used it, and waits for it to exit. A job that has used it must be over.
// Close may be called again.
func (s *Standby) Close() {
	if s == nil {
		return
	}

	if !s.isTaken.Swap(true) {
		s.supervisor.kill() // it has started nothing
		s.supervisor.control.Close()
	}

	_ = s.supervisor.wait() // a job's outcome has said all that matters
}
