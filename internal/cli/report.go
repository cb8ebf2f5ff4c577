package cli

import (
	"context"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/analyze/compare"
	"github.com/gorun/gorun/internal/experiment/sweep"
	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/report"
)

func (in *invocation) reportCommand() *cli.Command {
	return &cli.Command{
		Name: "report", Usage: "show a saved sweep, isolation test or hunt", UsageText: "gorun report DIR|FILE [flags]", Action: in.reportSweep,
		Flags: append(formatFlags("text, markdown, csv, json, benchstat or html"), budgetFlag()),
	}
}

func (in *invocation) compareCommand() *cli.Command {
	return &cli.Command{
		Name: "compare", Usage: "say whether overheads changed between two saved sweeps", UsageText: "gorun compare OLD NEW [flags]",
		Flags: []cli.Flag{toggle(outputFlags, "json", "print the answer as JSON"), budgetFlag()}, Action: in.compare,
	}
}

// untilInterrupted gives up on work that only reads when a signal comes, even if it is blocked on a pipe.
func untilInterrupted[T any](c *cli.Context, work func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-c.Done():
		return none, context.Cause(c.Context)
	}
}

func (in *invocation) writeSummary(w io.Writer, format string, saved *archive.Sweep, summary *results.Summary) error {
	if format == "json" || format == "csv" || format == "benchstat" { // nobody reads these for warnings
		for _, warning := range summary.Warnings {
			in.log.Warn(warning)
		}
	}
	if format == "json" {
		return writeJSON(w, summary)
	}
	return report.Sweep(w, format, saved, summary)
}

// loadSweeps reads the command's arguments, which are the named directories, and its --max-overhead.
func loadSweeps(c *cli.Context, names ...string) (sweeps []*archive.Sweep, budget *float64, err error) {
	if budget, err = read(c, "max-overhead", sweep.ParseBudget); err != nil {
		return nil, nil, err
	}
	paths := wordsOf(c)
	if len(paths) != len(names) {
		return nil, nil, failure.Usagef("usage: %s %s, where each is a directory that `gorun sweep --out` wrote", c.App.Name, strings.Join(names, " "))
	}
	for _, path := range paths {
		saved, err := archive.Load(path)
		if err != nil {
			return nil, nil, err
		}
		sweeps = append(sweeps, saved)
	}
	return sweeps, budget, nil
}

func reportFile[T any](in *invocation, c *cli.Context, result T, render func(io.Writer, string, T) error) error {
	format, err := chooseFormat(c, "text", "json", "html")
	if err != nil {
		return err
	} else if c.IsSet("max-overhead") {
		return failure.Usagef("--max-overhead applies to sweeps; leave it out")
	}
	return in.publish(c, renderer(format, result, render))
}

func (in *invocation) reportSweep(c *cli.Context) error {
	if paths := wordsOf(c); len(paths) == 1 {
		saved, err := archive.LoadFile(paths[0])
		if err != nil {
			return err
		}
		switch saved := saved.(type) {
		case *results.Isolation:
			return reportFile(in, c, saved, report.Isolation)
		case *results.Hunt:
			return reportFile(in, c, saved, report.Hunt)
		}
	}
	format, err := chooseFormat(c, append([]string{"json"}, report.SweepFormats...)...)
	if err != nil {
		return err
	}
	sweeps, budget, err := loadSweeps(c, "DIR")
	if err != nil {
		return err
	}
	summary := compare.Summarise(sweeps[0])
	if err := in.publish(c, func(w io.Writer) error { return in.writeSummary(w, format, sweeps[0], summary) }); err != nil {
		return err
	}
	return in.gate(summary.Comparisons, compare.Missing(summary), budget)
}

func (in *invocation) compare(c *cli.Context) error {
	sweeps, budget, err := loadSweeps(c, "OLD", "NEW")
	if err != nil {
		return err
	}
	changes := compare.Compare(compare.Summarise(sweeps[0]), compare.Summarise(sweeps[1]))
	if c.Bool("json") {
		for _, warning := range changes.Warnings {
			in.log.Warn(warning)
		}
		err = in.printJSON(changes)
	} else {
		err = report.Changes(in.stdout, changes)
	}
	if err != nil {
		return err
	} else if len(changes.Comparisons) == 0 {
		return failure.Errorf(failure.Undecided, "the two sweeps have no comparison in common")
	}
	var comparisons []results.Comparison
	for _, change := range changes.Comparisons {
		comparisons = append(comparisons, change.Comparison)
	}
	return in.gate(comparisons, changes.Missing, budget)
}
