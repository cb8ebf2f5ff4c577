package cli

import (
	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/internal/analyze/compare"
)

func budgetFlag() cli.Flag {
	return text(outputFlags, "max-overhead", "",
		"exit with 1 if an overhead is above `PERCENT`, and with 3 if the data cannot decide")
}

// readGate reads budgetFlag.
func (in *invocation) readGate(c *cli.Context) (compare.Gate, error) {
	budget, err := read(c, "max-overhead", compare.ParseBudget)

	return compare.Gate{Budget: budget, Say: in.sayText}, err
}

// sayText is [invocation.say] for a message that is already formatted.
func (in *invocation) sayText(message string) {
	in.say("%s", message)
}
