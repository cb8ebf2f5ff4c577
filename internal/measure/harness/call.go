package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/rendezvous"
)

// slowdownAllowed is how many times its expected duration a call may take before the stall timeout starts to count.
const slowdownAllowed = 4

// rankCall is work to be done for one rank.
type rankCall func(context.Context, *controller) error

// reply is the outcome of a rankCall.
type reply struct {
	rank int
	err  error
}

// callRanks runs call for every local rank concurrently, and returns the first failure. The action, such as "set-up",
// names the work in errors. The expected duration extends the stall timeout, and may be zero.
func (s *Session) callRanks(ctx context.Context, action string, expected time.Duration, call rankCall) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	// The calls outlive an interrupt by the grace period.
	timeout := s.config.Stall + slowdownAllowed*expected
	callCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	stopWatching := context.AfterFunc(ctx, func() { time.AfterFunc(s.config.Grace, cancel) })
	defer stopWatching()

	var calls sync.WaitGroup
	defer calls.Wait()

	replies := make(chan reply, len(s.controllers))
	var pending []int
	for _, c := range s.controllers {
		pending = append(pending, c.rank)
		calls.Go(func() { replies <- reply{rank: c.rank, err: call(callCtx, c)} })
	}

	failed, pending := s.awaitReplies(replies, pending)
	if failed.err == nil {
		return nil
	}

	s.failed = true
	cancel()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return s.explain(action, failed, pending, timeout)
}

// awaitReplies waits until all pending ranks have succeeded, one has failed, or a rank has died. It returns the
// failure, if any, and the ranks that had not succeeded by then.
func (s *Session) awaitReplies(replies <-chan reply, pending []int) (reply, []int) {
	for len(pending) > 0 {
		select {
		case r := <-replies:
			if r.err != nil {
				return r, pending
			}
			pending = slices.DeleteFunc(pending, func(rank int) bool { return rank == r.rank })
		case <-s.config.Ending:
			return reply{rank: pending[0], err: status.Error(codes.Unavailable, "the job is ending")}, pending
		}
	}
	return reply{}, nil
}

// explain turns a failed call into an error that names the ranks at fault.
func (s *Session) explain(action string, failed reply, pending []int, timeout time.Duration) error {
	if _, isTimeout := errors.AsType[*rendezvous.TimeoutError](failed.err); isTimeout {
		return failure.Errorf(failure.Stall, "%s stalled: %w", action, failed.err) // it names the missing ranks
	}

	if status.Code(failed.err) == codes.DeadlineExceeded {
		return failure.Errorf(failure.Stall,
			"%s stalled: no answer within %s from %s on %s (%s); raise --stall-timeout if it only needs longer",
			action, timeout.Round(time.Millisecond), rendezvous.NameRanks(pending), launcher.Hostname(),
			host.Message(failed.err))
	}

	err := fmt.Errorf("%s failed on rank %d on %s: %w", action, failed.rank, launcher.Hostname(), failed.err)
	return s.config.Cause(err)
}
