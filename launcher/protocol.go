package launcher

import (
	"syscall"
	"time"

	"github.com/gorun/gorun/launcher/internal/headstart"
)

// The caller and its supervisor talk over a socket pair, in gob. Commands go to the supervisor, and
// events come back. Each side learns of the other's death when the socket closes.

const (
	supervisorName = headstart.SupervisorName

	// controlFD is the supervisor's end of the socket.
	controlFD = 3
	// specsPerCommand keeps gob's buffers small: it holds a whole message, and keeps the room for good. Their
	// channels go with the specs, and the kernel passes at most 253 files at once.
	specsPerCommand = 16
	// killTimeout bounds the wait for processes that were sent SIGKILL. A GPU driver can delay an exit for seconds.
	killTimeout = 30 * time.Second
)

// command is a message to the supervisor. The first ones bring the specs in batches, and the processes' channels. Then
// comes one with the rest of the plan, and each later one has a signal.
type command struct {
	Specs []Spec
	Plan  *Plan
	// TimerSlack comes with Plan. It is the caller's, which the processes get in place of the supervisor's.
	TimerSlack uintptr

	Signal syscall.Signal
	Stop   bool // the signal ends the job
}

// event is a message from the supervisor. The last holds the outcome.
type event struct {
	Started  []processStart
	Exited   []processExit
	Failed   bool
	Activity uint64 // see [Job.Activity]; 0 if the event has none
	Outcome  *Outcome
}

func (e *event) isEmpty() bool {
	return len(e.Started) == 0 && len(e.Exited) == 0 && !e.Failed && e.Activity == 0 && e.Outcome == nil
}

type processStart struct {
	Index int // in the plan's specs
	PID   int // 0 if it could not be started
}

type processExit struct {
	Index int
	Exit  Exit
}
