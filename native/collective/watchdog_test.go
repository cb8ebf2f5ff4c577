package collective

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// brokenComm is a communicator that has an error from the start. It notes what is done to it.
type brokenComm struct {
	abortReturns chan struct{}

	mu     sync.Mutex
	events []string
}

func (c *brokenComm) note(event string) {
	c.mu.Lock()
	defer c.mu.Unlock()

	c.events = append(c.events, event)
}

func (c *brokenComm) asyncError() error {
	return errors.New("the link broke")
}

func (c *brokenComm) markFailed(error) {
	c.note("failed")
}

func (c *brokenComm) abort() {
	c.note("aborted")
	<-c.abortReturns
}

// Write receives the watchdog's log.
func (c *brokenComm) Write(text []byte) (int, error) {
	c.note(strings.TrimSpace(string(text)))

	return len(text), nil
}

// expectAfter lets this much of synctest's fake time pass, and checks all that has happened.
func (c *brokenComm) expectAfter(t *testing.T, wait time.Duration, want ...string) {
	t.Helper()

	time.Sleep(wait)
	synctest.Wait()

	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Equal(c.events, want) {
		t.Errorf("got %q, want %q", c.events, want)
	}
}

func watchBrokenComm(t *testing.T) (*brokenComm, *watchdog) {
	comm := &brokenComm{abortReturns: make(chan struct{})}
	w := startWatchdog(comm, comm)
	t.Cleanup(func() { expectError(t, w.stop(), "the link broke") })

	return comm, w
}

func TestTheAbortWaitsForACallInProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		comm, w := watchBrokenComm(t)
		close(comm.abortReturns)

		must(t, w.beginCall())
		comm.expectAfter(t, abortGrace/2, "failed")

		w.endCall()
		comm.expectAfter(t, 0, "failed", "aborted")
		comm.expectAfter(t, time.Minute, "failed", "aborted")
	})
}

func TestTheCauseIsLoggedBeforeAbortingUnderAStuckCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		comm, w := watchBrokenComm(t)
		close(comm.abortReturns)

		must(t, w.beginCall())
		comm.expectAfter(t, pollInterval+abortGrace, "failed", "gorun: the link broke", "aborted")
	})
}

func TestTheCauseIsLoggedIfTheAbortHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		comm, _ := watchBrokenComm(t)
		defer close(comm.abortReturns)

		comm.expectAfter(t, pollInterval, "failed", "aborted")
		comm.expectAfter(t, abortGrace, "failed", "aborted", "gorun: the link broke")
	})
}
