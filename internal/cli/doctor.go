package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/doctor"
	"github.com/gorun/gorun/internal/version"
)

func (in *invocation) doctorCommand() *cli.Command {
	return &cli.Command{
		Name:      "doctor",
		Usage:     "check what this machine has, and say how to get what is missing",
		UsageText: "gorun doctor [--json]",
		Flags:     []cli.Flag{toggle(outputFlags, "json", "print the findings as JSON")},
		Action:    in.doctor,
	}
}

func (in *invocation) doctor(c *cli.Context) error {
	if c.Args().Present() {
		return failure.Usagef("doctor takes no argument")
	}

	node, err := in.needNode()
	if err != nil {
		return err
	}

	machine := doctor.ThisMachine(c.Context, os.Environ(), node.Scratch)

	findings, err := doctor.Run(c.Context, doctor.Checks(machine))
	if err != nil {
		return err
	}

	if c.Bool("json") {
		return in.printJSON(map[string]any{
			"schema":        results.Schema,
			"gorun_version": version.String(),
			"checks":        findings,
		})
	}

	return writeFindings(in.stdout, findings)
}

// writeFindings leads with what works.
func writeFindings(w io.Writer, findings []doctor.Finding) error {
	table := newTable(w)
	fmt.Fprintf(table, "%s\n\n", doctor.Summarise(findings))

	for _, finding := range findings {
		if finding.OK {
			fmt.Fprintf(table, "ok\t%s\t%s\n", finding.Name, finding.Detail)
		}
	}

	for _, finding := range findings {
		if !finding.OK {
			fmt.Fprintf(table, "no\t%s\t%s\n", finding.Name, finding.Detail)
		}

		if finding.Advice != "" {
			fmt.Fprintf(table, "\t\t-> %s\n", finding.Advice)
		}
	}

	return table.Flush()
}
