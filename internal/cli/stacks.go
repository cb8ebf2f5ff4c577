package cli

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/hang"
	"github.com/gorun/gorun/internal/job/stacks"
)

const stacksSchema = 1

func (in *invocation) stacksCommand() *cli.Command {
	return &cli.Command{
		Name:      "stacks",
		Usage:     "show where the ranks of a running job are, on every node",
		UsageText: "gorun stacks [NAME] [--all] [--json]",
		Description: "Run it on any node of the job, which goes on running. NAME is the job's --job-name, else its " +
			"script or workload, or the pid of its gorun. It may be left out if only one job is running.",
		Flags: []cli.Flag{
			toggle(outputFlags, "all", "show every group of ranks, with all its threads and frames"),
			toggle(outputFlags, "json", "print the groups, and every rank's stacks, as JSON"),
		},
		Action: in.stacks,
	}
}

func (in *invocation) stacks(c *cli.Context) error {
	var name string

	switch words := wordsOf(c); len(words) {
	case 0:
	case 1:
		name = words[0]
	default:
		return failure.Usagef("stacks takes one job's name, not %d", len(words))
	}

	job, report, err := hang.Ask(c.Context, name)
	if err != nil {
		return err
	}

	if c.Bool("json") {
		return in.printJSON(struct {
			Schema int      `json:"schema"`
			Job    hang.Job `json:"job"`
			stacks.Report
		}{stacksSchema, job, report})
	}

	text := report.Summary()
	if c.Bool("all") {
		text = report.Full()
	}

	_, err = fmt.Fprintf(in.stdout, "%s:\n%s\n", job, text)

	return err
}
