package cli

import (
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/analyze/compare"
	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/report"
)

// machineFormats are read by programs, so a report's warnings go to the log as well.
var machineFormats = []string{formatJSON, "csv", "benchstat"}

func (in *invocation) reportCommand() *cli.Command {
	return &cli.Command{
		Name:      "report",
		Usage:     "show a saved sweep, isolation test or hunt",
		UsageText: "gorun report DIR|FILE [flags]",
		Flags:     append(formatFlags("text, markdown, csv, json, benchstat or html"), budgetFlag()),
		Action:    in.reportSaved,
	}
}

func (in *invocation) compareCommand() *cli.Command {
	return &cli.Command{
		Name:      "compare",
		Usage:     "test what changed between two saved sweeps, or two isolation tests",
		UsageText: "gorun compare OLD NEW [flags]",
		Flags:     []cli.Flag{toggle(outputFlags, "json", "print the answer as JSON"), budgetFlag()},
		Action:    in.compareSaved,
	}
}

// reportSaved shows an isolation test or a hunt, which is one file, or else a sweep.
func (in *invocation) reportSaved(c *cli.Context) error {
	paths := wordsOf(c)
	if len(paths) != 1 {
		return in.reportSweep(c) // which says what is wrong
	}

	saved, err := archive.LoadFile(paths[0])
	if err != nil {
		return err
	}

	switch saved := saved.(type) {
	case *results.Isolation:
		return reportFile(in, c, saved, report.Isolation)
	case *results.Hunt:
		return reportFile(in, c, saved, report.Hunt)
	default:
		return in.reportSweep(c)
	}
}

func reportFile[T any](in *invocation, c *cli.Context, result T, render renderFunc[T]) error {
	format, err := chooseFormat(c, formatText, formatJSON, formatHTML)
	if err != nil {
		return err
	}

	if c.IsSet("max-overhead") {
		return failure.Usagef("--max-overhead applies to sweeps; leave it out")
	}

	return in.publish(c, renderer(format, result, render))
}

func (in *invocation) reportSweep(c *cli.Context) error {
	format, err := chooseFormat(c, append([]string{formatJSON}, report.SweepFormats...)...)
	if err != nil {
		return err
	}

	gate, err := in.readGate(c)
	if err != nil {
		return err
	}

	sweeps, err := loadSweeps(c, "DIR")
	if err != nil {
		return err
	}

	summary := compare.Summarise(sweeps[0])

	err = in.publish(c, func(w io.Writer) error { return in.writeSummary(w, format, sweeps[0], summary) })
	if err != nil {
		return err
	}

	return gate.CheckSweep(summary)
}

func (in *invocation) writeSummary(w io.Writer, format string, saved *archive.Sweep, summary *results.Summary) error {
	if slices.Contains(machineFormats, format) {
		in.warn(summary.Warnings)
	}

	if format == formatJSON {
		return writeJSON(w, summary)
	}

	return report.Sweep(w, format, saved, summary)
}

func (in *invocation) compareSaved(c *cli.Context) error {
	gate, err := in.readGate(c)
	if err != nil {
		return err
	}

	var isolations []*results.Isolation

	for _, path := range wordsOf(c) {
		saved, err := archive.LoadFile(path)
		if err != nil {
			return err
		}

		if isolation, isOne := saved.(*results.Isolation); isOne {
			isolations = append(isolations, isolation)
		}
	}

	switch {
	case len(isolations) == 0:
		return in.compareSweeps(c, gate)
	case len(isolations) != 2 || len(wordsOf(c)) != 2:
		return failure.Usagef("usage: gorun compare OLD NEW, where both are isolation tests or both are sweeps")
	}

	changes := compare.Isolations(isolations[0], isolations[1])
	if err := show(in, c, changes, changes.Warnings, report.IsolationChanges); err != nil {
		return err
	}

	return gate.CheckIsolations(changes, isolations[0], isolations[1])
}

func (in *invocation) compareSweeps(c *cli.Context, gate compare.Gate) error {
	sweeps, err := loadSweeps(c, "OLD", "NEW")
	if err != nil {
		return err
	}

	changes := compare.Compare(compare.Summarise(sweeps[0]), compare.Summarise(sweeps[1]))

	if c.Bool("json") {
		in.warn(changes.Warnings)
		err = in.printJSON(changes)
	} else {
		err = report.Changes(in.stdout, changes)
	}

	if err != nil {
		return err
	}

	return gate.CheckChanges(changes)
}

// loadSweeps reads the command's arguments, one for each of the placeholders in its usage text.
func loadSweeps(c *cli.Context, placeholders ...string) ([]*archive.Sweep, error) {
	paths := wordsOf(c)
	if len(paths) != len(placeholders) {
		return nil, failure.Usagef("usage: %s %s, where each is a directory that `gorun sweep --out` wrote",
			c.App.Name, strings.Join(placeholders, " "))
	}

	var sweeps []*archive.Sweep

	for _, path := range paths {
		saved, err := archive.Load(path)
		if err != nil {
			return nil, err
		}

		sweeps = append(sweeps, saved)
	}

	return sweeps, nil
}
