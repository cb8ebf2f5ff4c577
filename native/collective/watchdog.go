package collective

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	pollInterval = 100 * time.Millisecond
	// abortGrace is how long a call into the library, or an abort, may take before it counts as stuck.
	abortGrace = 2 * time.Second
)

// abortable is what a watchdog needs of a communicator. Any goroutine may call these methods.
type abortable interface {
	// asyncError returns the error that the library's own threads have met, if any.
	asyncError() error
	// markFailed makes every wait for the communicator's work return the error.
	markFailed(err error)
	// abort cancels the queued work, and frees the communicator.
	abort()
}

// A watchdog ends a collective that can no longer finish.
//
// When a connection breaks, NCCL's kernel keeps waiting for data, and the rank keeps waiting for the
// kernel. NCCL reports the error only to a caller that polls for it. So the watchdog polls from a
// goroutine of its own, and on an error it aborts the communicator, which releases the rank.
type watchdog struct {
	comm abortable
	// log gets the error when a stuck call may keep the rank from returning it.
	log io.Writer

	// inCall is a lock that can be awaited with a timeout. It holds a value during a call into the library.
	inCall  chan struct{}
	failure atomic.Pointer[error] // the first error

	wake     chan struct{} // closed to end the polling
	wakeOnce sync.Once
	done     chan struct{} // closed once the goroutine has ended
}

func startWatchdog(comm abortable, log io.Writer) *watchdog {
	w := &watchdog{
		log:    log,
		comm:   comm,
		inCall: make(chan struct{}, 1),
		wake:   make(chan struct{}),
		done:   make(chan struct{}),
	}
	go w.run()

	return w
}

// beginCall must precede each use of the communicator, because an abort frees it. If it returns nil,
// endCall must follow the use.
func (w *watchdog) beginCall() error {
	w.inCall <- struct{}{}

	err := w.err()
	if err != nil {
		w.endCall()
	}

	return err
}

func (w *watchdog) endCall() {
	<-w.inCall
}

// fail has the communicator aborted, because a call has left it unusable. It returns the
// communicator's first error, which may be the cause of this one.
func (w *watchdog) fail(err error) error {
	w.record(err)

	return w.stop()
}

// stop ends the watchdog after one last poll. If it returns nil, the communicator is intact and the
// caller must destroy it. Otherwise it has been aborted.
func (w *watchdog) stop() error {
	w.wakeOnce.Do(func() { close(w.wake) })
	<-w.done

	return w.err()
}

// err returns the communicator's first error, or nil.
func (w *watchdog) err() error {
	if err := w.failure.Load(); err != nil {
		return *err
	}

	return nil
}

func (w *watchdog) record(err error) {
	if w.failure.CompareAndSwap(nil, &err) {
		w.comm.markFailed(err)
	}
}

func (w *watchdog) run() {
	defer close(w.done)

	w.poll()
	if err := w.err(); err != nil {
		w.abort(err)
	}
}

// poll returns once the communicator has an error, or the watchdog is stopped.
func (w *watchdog) poll() {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()

	for stopping := false; !stopping; {
		select {
		case <-ticker.C:
		case <-w.wake:
			stopping = true
		}

		if err := w.comm.asyncError(); err != nil {
			w.record(err)

			return
		}
	}
}

// abort aborts the communicator once no call is using it. No call can begin now, since the error is recorded.
//
// A call that is blocked on the broken connection returns only after an abort, so after the grace
// period the abort goes ahead anyway. NCCL does not promise to survive that, and an abort can itself
// hang. In both cases the error is logged, so that its cause is seen whatever becomes of the rank.
func (w *watchdog) abort(cause error) {
	logCause := sync.OnceFunc(func() { fmt.Fprintln(w.log, "gorun:", cause) })

	select {
	case w.inCall <- struct{}{}:
		w.endCall()
	case <-time.After(abortGrace):
		logCause()
	}

	aborted := make(chan struct{})
	go func() {
		defer close(aborted)
		w.comm.abort()
	}()

	select {
	case <-aborted:
	case <-time.After(abortGrace):
		logCause()
	}
}
