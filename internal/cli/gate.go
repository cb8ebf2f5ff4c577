package cli

import (
	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/internal/analyze/compare"
	"github.com/gorun/gorun/internal/measure/results"
)

func budgetFlag() cli.Flag {
	return text(outputFlags, "max-overhead", "", "gate: exit 1 if an interval is over `PERCENT`, and 3 if the data cannot decide")
}

// gate applies --max-overhead, if it was given.
func (in *invocation) gate(comparisons []results.Comparison, missing int, budget *float64) error {
	if budget == nil {
		return nil
	}
	err := compare.Gate(comparisons, missing, *budget)
	if err == nil {
		in.say("passed: every interval is under the budget of %.4g%%", 100**budget)
	}
	return err
}
