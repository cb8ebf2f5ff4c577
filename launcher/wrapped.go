package launcher

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// wrappedPollInterval is the pause between two looks at programs that need not be the supervisor's children.
const wrappedPollInterval = 10 * time.Millisecond

// waitForWrappedPrograms gives the rest of the grace period to programs whose wrapper the stop signal has killed.
// A shell script dies of SIGTERM at once, while the program that it started may be saving a checkpoint.
func (s *supervisor) waitForWrappedPrograms() {
	programs := s.findWrappedPrograms()
	polls := time.Tick(wrappedPollInterval)

	for len(programs) > 0 && s.stopSignal != unix.SIGKILL {
		select {
		case <-polls:
			programs = slices.DeleteFunc(programs, hasEnded)
		case c, callerAlive := <-s.commands:
			s.handleCommand(c, callerAlive)
		case <-s.stopDeadline:
			return
		}
	}
}

// findWrappedPrograms returns the processes that outlive a killed rank in its group, and that handle the signal.
// One that ignores it is not shutting down.
func (s *supervisor) findWrappedPrograms() []int {
	if len(s.killedByStop) == 0 || s.stopSignal == unix.SIGKILL || !hasChildren() {
		return nil
	}

	var programs []int

	for _, children := range readProcessTree() {
		for _, process := range children {
			if signal, wasKilled := s.killedByStop[process.group]; wasKilled && process.catches(signal) {
				programs = append(programs, process.pid)
			}
		}
	}

	return programs
}

func hasEnded(pid int) bool {
	process, found := readProcessInfo(pid)

	return !found || process.isZombie
}
