// Package failure is gorun's one error type for everything that ends a command badly.
//
// The exit status, and whether a job is restarted, follow from an [Error]'s fields. Nothing
// decides by an error's text. Any other error counts as kind [Other]: status 1, and no restart.
package failure

import (
	"errors"
	"fmt"
	"syscall"
)

// Kind says what went wrong.
type Kind int

// The kinds of failure.
const (
	// Other is a failure of none of the kinds below.
	Other Kind = iota
	// Usage is a mistake that the user can mend, found before anything has started.
	Usage
	// Undecided is an experiment or a gate that has too little evidence for an answer.
	Undecided
	// Timeout is a time limit that ran out, such as --timeout.
	Timeout
	// Stall is a rank that made no progress for the --stall-timeout.
	Stall
	// RankExited is a rank that exited with a status other than 0.
	RankExited
	// RankFailed is a rank that was killed, could not start, or broke a protocol.
	RankFailed
	// Interrupted is a signal that asked gorun to stop.
	Interrupted
	// OutputClosed says that the reader of gorun's output has gone.
	OutputClosed
	// Remote is a failure that the rendezvous reported: another node's, or the loss of a node.
	Remote
)

// The exit statuses that are gorun's own. Any other is a rank's, or 128 plus a signal.
const (
	StatusFailed       = 1
	StatusUsage        = 2
	StatusUndecided    = 3
	StatusTimeout      = 124
	StatusOutputClosed = 128 + int(syscall.SIGPIPE)
)

// NoRank is the Rank of a failure that is not one rank's.
const NoRank = -1

// Error is a failure.
type Error struct {
	Kind Kind
	// Rank is the global rank that failed, or [NoRank].
	Rank int
	// Host is the node where it happened, if that is known.
	Host string
	// Cause gives the message. It says what failed, where, and what to do.
	Cause error
	// Restartable says that another attempt may succeed.
	Restartable bool
	// Status overrides the kind's exit status, when a rank or another node chose it.
	Status int
	// Signal is the signal that interrupted the job, which its ranks are sent in turn.
	Signal syscall.Signal
}

// New returns a failure of no particular rank. Failures of ranks are restartable, and no others.
func New(kind Kind, cause error) *Error {
	restartable := kind == Stall || kind == RankExited || kind == RankFailed

	return &Error{Kind: kind, Rank: NoRank, Cause: cause, Restartable: restartable}
}

// Errorf formats a failure of this kind.
func Errorf(kind Kind, format string, args ...any) error {
	return New(kind, fmt.Errorf(format, args...))
}

// Usagef formats a failure of kind [Usage].
func Usagef(format string, args ...any) error {
	return Errorf(Usage, format, args...)
}

// At records the rank and the host that failed, and returns e.
func (e *Error) At(rank int, host string) *Error {
	e.Rank = rank
	e.Host = host

	return e
}

func (e *Error) Error() string { return e.Cause.Error() }

func (e *Error) Unwrap() error { return e.Cause }

// ExitStatus returns the status that gorun should end with.
func (e *Error) ExitStatus() int {
	if e.Status != 0 {
		return e.Status
	}

	switch e.Kind {
	case Usage:
		return StatusUsage
	case Undecided:
		return StatusUndecided
	case Timeout, Stall:
		return StatusTimeout
	case Interrupted:
		return 128 + int(e.Signal)
	case OutputClosed:
		return StatusOutputClosed
	default:
		return StatusFailed
	}
}

// Status returns the exit status for any error: 0 for nil, else that of the outermost error
// in its chain with an ExitStatus method, else [StatusFailed].
func Status(err error) int {
	if err == nil {
		return 0
	}

	var carrier interface{ ExitStatus() int }
	if errors.As(err, &carrier) {
		return carrier.ExitStatus()
	}

	return StatusFailed
}

// Is reports whether the outermost failure in err's chain is of this kind.
func Is(err error, kind Kind) bool {
	outermost, found := errors.AsType[*Error](err)

	return found && outermost.Kind == kind
}

// IsUsage reports a mistake of the user's. A rank that exits with the same status, as one that
// panics does, is none.
func IsUsage(err error) bool {
	return Is(err, Usage) && Status(err) == StatusUsage
}
