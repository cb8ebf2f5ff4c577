package trial_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"time"

	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/internal/measure/stats/inference"
)

// slowdowns is a whole experiment. For each case, it returns how many times longer a step takes under the request's
// interposer than under none.
func slowdowns(ctx context.Context, node *job.Node, request job.WorkloadRequest) (map[string]float64, error) {
	bare := request
	bare.Request = trial.Under(request.Request, interpose.Bare, interpose.Limits{})

	round := trial.Round{Random: rand.New(rand.NewPCG(1, 1)), Turn: 100 * time.Millisecond}
	for _, side := range []job.WorkloadRequest{request, bare} {
		variant, err := trial.PlanWorkload(ctx, node, side)
		if err != nil {
			return nil, err
		}
		variant.Goal = harness.Goal{Duration: time.Second}
		round.Trials = append(round.Trials, trial.New(variant, io.Discard))
	}

	if err := trial.NewEngine(node, trial.SingleNode()).RunRound(ctx, round); err != nil {
		return nil, err
	}

	interposed, baseline := round.Trials[0], round.Trials[1]
	if err := errors.Join(interposed.Err, baseline.Err); err != nil {
		return nil, err
	}

	ratios := map[string]float64{}
	for name, steps := range interposed.Values {
		ratios[name] = math.Exp(inference.PairedLogRatio(steps, baseline.Values[name]))
	}
	return ratios, nil
}

// The smallest experiment. In a command, internal/cli makes the node, and the request from the flags.
func Example() {
	var (
		node    *job.Node
		request job.WorkloadRequest
	)

	fmt.Println(slowdowns(context.Background(), node, request))
}
