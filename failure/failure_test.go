package failure

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
)

func TestStatusAndRestartFollowFromTheKind(t *testing.T) {
	tests := []struct {
		kind        Kind
		status      int
		restartable bool
	}{
		{Other, 1, false},
		{Usage, 2, false},
		{Undecided, 3, false},
		{Timeout, 124, false},
		{Stall, 124, true},
		{RankFailed, 1, true},
		{OutputClosed, 141, false},
	}

	for _, test := range tests {
		failed := New(test.kind, errors.New("cause"))
		status := Status(fmt.Errorf("wrapped: %w", failed))

		if status != test.status || failed.Restartable != test.restartable {
			t.Errorf("kind %d: status %d, restartable %t; want %+v", test.kind, status, failed.Restartable, test)
		}
	}
}

func TestInterruptEndsAsTheSignalWould(t *testing.T) {
	interrupted := &Error{Kind: Interrupted, Cause: errors.New("stopped"), Signal: syscall.SIGINT}

	if got := Status(interrupted); got != 130 {
		t.Errorf("status %d, want 130", got)
	}
}

func TestRankThatExitsWithTwoIsNoUsageError(t *testing.T) {
	exited := &Error{Kind: RankExited, Cause: errors.New("panic"), Status: StatusUsage}

	if IsUsage(exited) {
		t.Error("a rank's status was taken for the user's mistake")
	}

	if !IsUsage(fmt.Errorf("in a file: %w", Usagef("bad"))) {
		t.Error("a wrapped usage error was not recognised")
	}
}
