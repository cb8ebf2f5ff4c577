package compare

import (
	"fmt"
	"slices"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
)

// isOverhead reports whether a comparison's ratio is a cost. Throttling is what was asked for.
func isOverhead(c results.Comparison) bool {
	return c.Verdict != results.Throttled && c.Verdict != results.Void
}

// Gate passes only if every interval lies under the budget, a fraction. It fails with status 1 if
// one lies wholly above, and with 3 if the data cannot decide. missing counts the comparisons that
// should be there and are not.
func Gate(comparisons []results.Comparison, missing int, budget float64) error {
	comparisons = slices.DeleteFunc(slices.Clone(comparisons), func(c results.Comparison) bool { return c.Verdict == results.Throttled })
	limit, name := 1+budget, func(c results.Comparison) string {
		return fmt.Sprintf("%s on %s/%s at nproc %d (%+.1f%% to %+.1f%%)", c.Interposer, c.Workload, c.Case, c.Ranks, 100*(c.CI[0]-1), 100*(c.CI[1]-1))
	}
	for _, c := range comparisons {
		if isOverhead(c) && c.CI[0] > limit {
			return failure.Errorf(failure.Other, "over the budget of %.4g%%: %s", 100*budget, name(c))
		}
	}
	for _, c := range comparisons {
		if !isOverhead(c) {
			return failure.Errorf(failure.Undecided, "the gate cannot decide: the comparison of %s is void, for a library intercepts nothing", name(c))
		} else if c.CI[1] >= limit {
			return failure.Errorf(failure.Undecided, "the gate cannot decide: the budget of %.4g%% lies within the interval of %s; add --rounds", 100*budget, name(c))
		}
	}
	if len(comparisons) == 0 {
		return failure.Errorf(failure.Undecided, "the gate cannot decide: there is no comparison of overhead; it needs two variants, two rounds and no compute limit")
	} else if missing > 0 {
		return failure.Errorf(failure.Undecided, "the gate cannot decide: %d of the planned trials or comparisons are missing or failed", missing)
	}
	return nil
}

// Missing counts the planned trials that gave no figure.
func Missing(s *results.Summary) int {
	missing := max(0, s.Planned-s.Trials)
	for _, failure := range s.Failures {
		missing += failure.Trials
	}
	return missing
}
