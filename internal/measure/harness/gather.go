package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/rendezvous"
)

// rankReport is what each rank's controller sends to rank 0's, as JSON, at the end of a case.
type rankReport struct {
	Rank    results.Rank // only its identity and telemetry
	Samples samples
	Work    *results.Efficiency
	// SharesCPUs says that the rank's node has more ranks than CPUs.
	SharesCPUs bool
	verification
}

// verification is the outcome of checking one rank's answer.
type verification struct {
	Checked     bool
	Wrong       string // empty if the answer is correct
	WrongValues int64
}

// Finish gathers every rank's figures, after checking the last step's answer if verify is set. The case is nil on a
// node that does not have rank 0. A wrong answer is recorded in the case, and is not an error.
func (m *Measurement) Finish(ctx context.Context, verify bool) (*results.Case, error) {
	local := make([]rankReport, len(m.samples))
	err := m.session.callRanks(ctx, "verifying case "+m.caseName, 0, func(ctx context.Context, c *controller) error {
		var err error
		local[c.localRank] = m.reportOf(c)
		if verify {
			local[c.localRank].verification, err = c.verify(ctx, m.caseName)
		}
		return err
	})
	if err != nil {
		return nil, err
	}

	var result *results.Case
	err = m.session.callRanks(ctx, "gathering case "+m.caseName, 0, func(ctx context.Context, c *controller) error {
		reports, err := c.gatherReports(ctx, local[c.localRank])
		if err == nil && c.rank == 0 {
			result = aggregate(m.caseName, reports)
		}
		return err
	})
	return result, err
}

func (m *Measurement) reportOf(c *controller) rankReport {
	return rankReport{
		Rank: results.Rank{
			Rank:      c.rank,
			Host:      launcher.Hostname(),
			GPU:       c.GPU,
			Telemetry: m.telemetry.Summary(c.GPU),
		},
		Samples: m.samples[c.localRank],
		Work:    c.work[m.caseName],
		// GOMAXPROCS reflects both the CPU affinity and a container's CPU limit.
		SharesCPUs: len(m.samples) > runtime.GOMAXPROCS(0),
	}
}

// verify asks the rank to check its answer. An error from the workload itself counts as a wrong answer; only a rank
// that cannot be reached gives an error.
func (c *controller) verify(ctx context.Context, caseName string) (verification, error) {
	response, err := c.Workload.Verify(ctx, &pluginpb.VerifyRequest{Case: caseName})
	switch status.Code(err) {
	case codes.OK:
		return verification{
			Checked:     response.GetChecked(),
			Wrong:       response.GetWrong(),
			WrongValues: response.GetWrongValues(),
		}, nil
	case codes.Unimplemented:
		return verification{}, nil
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
		return verification{}, err
	default:
		return verification{Checked: true, Wrong: host.Message(err)}, nil
	}
}

// gatherReports returns every rank's report on rank 0, and nil on the others.
func (c *controller) gatherReports(ctx context.Context, own rankReport) ([]rankReport, error) {
	encoded, err := json.Marshal(own)
	if err != nil {
		return nil, err
	}

	values, err := gatherInChunks(ctx, c.store, "figures", encoded)
	if err != nil || c.rank != 0 {
		return nil, err
	}

	reports := make([]rankReport, len(values))
	for rank, value := range values {
		if err := json.Unmarshal(value, &reports[rank]); err != nil {
			return nil, fmt.Errorf("the figures of rank %d: %w", rank, err)
		}
	}
	return reports, nil
}

// gatherInChunks gathers values of any size on rank 0. The times of a million steps exceed the store's limit for one
// value.
func gatherInChunks(ctx context.Context, store *rendezvous.Client, name string, value []byte) ([][]byte, error) {
	gathered := make([][]byte, store.Size())
	for {
		size := min(len(value), rendezvous.MaxValue)
		chunks, err := store.Gather(ctx, name, value[:size])
		if err != nil {
			return nil, err
		}
		value = value[size:]
		for rank, chunk := range chunks {
			gathered[rank] = append(gathered[rank], chunk...)
		}

		more, err := anyRank(ctx, store, name+"-more", len(value) > 0)
		if err != nil || !more {
			return gathered, err
		}
	}
}

// anyRank reports, on every rank, whether the condition is true on any of them.
func anyRank(ctx context.Context, store *rendezvous.Client, name string, condition bool) (bool, error) {
	flag := []byte{}
	if condition {
		flag = []byte{1}
	}

	flags, err := store.AllGather(ctx, name, flag)
	return slices.ContainsFunc(flags, func(flag []byte) bool { return len(flag) > 0 }), err
}
