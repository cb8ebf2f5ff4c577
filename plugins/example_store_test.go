package plugins_test

import (
	"context"
	"fmt"
	"strconv"

	"github.com/gorun/gorun/plugins"
)

// A whole workload, which records a metric of its own, and whose ranks check their result through the store.
func ExampleServeWorkload() {
	plugins.ServeWorkload(plugins.Workload{
		Name:    "sum",
		Summary: "Adds up this rank's share of the numbers below a limit.",
		Params:  []plugins.Param{plugins.Int("limit", 100000, "add the numbers below this").Range(1, 1e9)},
		Setup: func(_ context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
			s := &sum{rank: rank, limit: rank.Params.Int("limit")}
			return map[string]plugins.Case{"sum": {Step: s.step, Verify: s.verify}}, nil
		},
	})
}

type sum struct {
	rank  *plugins.Rank
	limit int
	share int // the last step's result
}

func (s *sum) step(step *plugins.Step) error {
	s.share = 0
	for n := s.rank.Rank; n < s.limit; n += s.rank.WorldSize {
		s.share += n
	}

	added := float64(s.limit / s.rank.WorldSize)
	step.Record("rate", "numbers/s", added/step.Elapsed().Seconds())

	return nil
}

func (s *sum) verify(ctx context.Context) error {
	shares, err := s.rank.Store.AllGather(ctx, "shares", []byte(strconv.Itoa(s.share)))
	if err != nil {
		return err
	}

	total := 0

	for _, text := range shares {
		share, err := strconv.Atoi(string(text))
		if err != nil {
			return err
		}

		total += share
	}

	if want := s.limit * (s.limit - 1) / 2; total != want {
		return fmt.Errorf("the sum is %d, not %d", total, want)
	}

	return nil
}
