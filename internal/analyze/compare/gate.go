package compare

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/units"
)

// ParseBudget reads --max-overhead, and returns it as a fraction.
func ParseBudget(text string) (*float64, error) {
	percent, err := units.ParsePercent(text)
	if err != nil {
		return nil, err
	}

	if percent < 0 {
		return nil, errors.New("a budget cannot be negative")
	}

	if isAmbiguous := percent > 0 && percent < 1 && !strings.Contains(text, "%"); isAmbiguous {
		return nil, fmt.Errorf("%s could be a fraction or a percentage; write %[1]s%% or %g%%", text, 100*percent)
	}

	return new(percent / 100), nil
}

// Gate turns comparisons into an exit status, for CI.
//
// It passes only if every interval lies under the budget. It fails with status 1 if one lies wholly
// above the budget, and with status 3 if the data cannot decide. Throttled comparisons do not count.
type Gate struct {
	// Budget is the overhead that is allowed, as a fraction. If it is nil, there is no gate.
	Budget *float64
	// Say is told if the gate passes.
	Say func(string)
}

// CheckSweep applies the gate to a sweep's overheads.
func (g Gate) CheckSweep(summary *results.Summary) error {
	return g.check(summary.Comparisons, MissingTrials(summary))
}

// CheckChanges applies the gate to the change in each overhead. Sweeps that have nothing in common
// are an error even with no budget.
func (g Gate) CheckChanges(changes *results.Changes) error {
	if len(changes.Comparisons) == 0 {
		return failure.Errorf(failure.Undecided, "the two sweeps have no comparison in common")
	}

	var comparisons []results.Comparison
	for _, change := range changes.Comparisons {
		comparisons = append(comparisons, change.Comparison)
	}

	return g.check(comparisons, changes.Missing)
}

// check applies the gate. missing counts the trials and comparisons that should be there and are not.
func (g Gate) check(comparisons []results.Comparison, missing int) error {
	if g.Budget == nil {
		return nil
	}

	maxRatio := 1 + *g.Budget
	budget := g.budgetText()

	comparisons = slices.DeleteFunc(slices.Clone(comparisons), func(c results.Comparison) bool {
		return c.Verdict == results.Throttled
	})

	// A certain failure comes before any doubt.
	for _, c := range comparisons {
		if isOverhead(c) && !c.WithoutCUDA && c.CI[0] > maxRatio {
			return failure.Errorf(failure.Other, "over %s: %s", budget, describe(c))
		}
	}

	for _, c := range comparisons {
		if c.Verdict == results.Void {
			return undecidedf("the comparison of %s is invalid: %s", describe(c), c.InvalidReason)
		}

		if c.WithoutCUDA {
			return undecidedf("no CUDA call was seen in the comparison of %s", describe(c))
		}

		if c.CI[1] >= maxRatio {
			return undecidedf("%s lies within the interval of %s; add --rounds", budget, describe(c))
		}
	}

	if len(comparisons) == 0 {
		return undecidedf("there is no comparison of overhead; it needs two variants, two rounds and no compute limit")
	}

	if missing > 0 {
		return undecidedf("%d of the planned trials or comparisons are missing or failed", missing)
	}

	g.Say("passed: every interval is under " + budget)

	return nil
}

func (g Gate) budgetText() string {
	return fmt.Sprintf("the budget of %.4g%%", *g.Budget*100)
}

func undecidedf(format string, args ...any) error {
	return failure.Errorf(failure.Undecided, "the gate cannot decide: "+format, args...)
}

func describe(c results.Comparison) string {
	return fmt.Sprintf("%s on %s/%s at nproc %d (%+.1f%% to %+.1f%%)",
		c.Interposer, c.Workload, c.Case, c.Ranks, 100*(c.CI[0]-1), 100*(c.CI[1]-1))
}
