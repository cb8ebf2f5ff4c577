package conformance

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
)

// ranks is a workload's processes, set up for a job.
type ranks struct {
	group   *host.Group
	timeout time.Duration // of each call
}

// rankCall makes a call on one rank.
type rankCall func(ctx context.Context, rank int, client pluginpb.WorkloadClient) error

// callAll makes a call on every rank at once. The first error cancels the other calls, and is returned.
func (r *ranks) callAll(ctx context.Context, call rankCall) error {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()

	errs := make(chan error, len(r.group.Conns))

	var calls sync.WaitGroup

	for rank, conn := range r.group.Conns {
		calls.Go(func() {
			err := call(ctx, rank, pluginpb.NewWorkloadClient(conn))
			if err == nil {
				return
			}

			errs <- fmt.Errorf("rank %d: %w", rank, r.explainTimeout(ctx, err))

			cancel()
		})
	}

	calls.Wait()

	if len(errs) == 0 {
		return nil
	}

	return r.group.Cause(<-errs)
}

// explainTimeout names the timeout in the error of a call that ran out of time.
func (r *ranks) explainTimeout(ctx context.Context, err error) error {
	deadline, _ := ctx.Deadline()
	if status.Code(err) == codes.DeadlineExceeded || time.Now().After(deadline) {
		return fmt.Errorf("no answer within %s (%s)", r.timeout, host.Message(err))
	}

	return err
}

// run runs steps of a case on every rank, and validates the responses.
func (r *ranks) run(ctx context.Context, caseName string, steps int) ([]*pluginpb.RunResponse, error) {
	responses := make([]*pluginpb.RunResponse, len(r.group.Conns))

	err := r.callAll(ctx, func(ctx context.Context, rank int, client pluginpb.WorkloadClient) error {
		start := time.Now()

		response, err := client.Run(ctx, &pluginpb.RunRequest{Case: caseName, Steps: int64(steps)})
		if err != nil {
			return fmt.Errorf("case %s: %w", caseName, err)
		}

		if err := checkRunResponse(response, steps, time.Since(start)); err != nil {
			return fmt.Errorf("case %s: %w", caseName, err)
		}

		responses[rank] = response

		return nil
	})

	return responses, err
}

// verify reports whether every rank checked the result of the case. A wrong result is an error.
func (r *ranks) verify(ctx context.Context, caseName string) (bool, error) {
	checked := make([]bool, len(r.group.Conns))

	err := r.callAll(ctx, func(ctx context.Context, rank int, client pluginpb.WorkloadClient) error {
		response, err := client.Verify(ctx, &pluginpb.VerifyRequest{Case: caseName})

		switch {
		case status.Code(err) == codes.Unimplemented:
			return nil
		case err != nil:
			return fmt.Errorf("verifying case %s: %w", caseName, err)
		case response.GetWrong() != "":
			return fmt.Errorf("verifying case %s: %s", caseName, response.GetWrong())
		}

		checked[rank] = response.GetChecked()

		return nil
	})

	return !slices.Contains(checked, false), err
}

func (r *ranks) runAndVerify(ctx context.Context, caseName string, steps int) (Outcome, error) {
	responses, err := r.run(ctx, caseName, steps)
	if err != nil {
		return Outcome{}, err
	}

	checked, err := r.verify(ctx, caseName)
	if err != nil {
		return Outcome{}, err
	}

	return Outcome{Responses: responses, Checked: checked}, nil
}

// close calls Teardown on every rank, and shuts the processes down.
func (r *ranks) close(ctx context.Context) error {
	err := r.callAll(ctx, func(ctx context.Context, _ int, client pluginpb.WorkloadClient) error {
		_, err := client.Teardown(ctx, &pluginpb.TeardownRequest{})
		return err
	})
	if err != nil {
		r.group.Kill()
		return err
	}

	return shutDown(r.group)
}
