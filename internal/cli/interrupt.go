package cli

import (
	"context"

	"github.com/urfave/cli/v2"
)

// untilInterrupted runs work that takes no context, and abandons it if a signal comes, even while it
// is blocked on a pipe. The work must only read, since gorun then exits without waiting for it.
func untilInterrupted[T any](c *cli.Context, work func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}

	done := make(chan result, 1)

	go func() {
		value, err := work()
		done <- result{value, err}
	}()

	select {
	case finished := <-done:
		return finished.value, finished.err
	case <-c.Done():
		var zero T

		return zero, context.Cause(c.Context)
	}
}
