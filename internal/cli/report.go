package cli

import (
	"bytes"
	"cmp"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/internal/analysis"
	"github.com/gorun/gorun/internal/archive"
	"github.com/gorun/gorun/internal/atomicfile"
	"github.com/gorun/gorun/internal/exit"
	"github.com/gorun/gorun/internal/report"
	"github.com/gorun/gorun/internal/results"
	"github.com/gorun/gorun/internal/sweep"
)

var formatByExtension = map[string]string{".md": "markdown", ".csv": "csv", ".json": "json", ".html": "html"}

// readingCommands are those that only read what was measured before.
func (in *invocation) readingCommands() []*cli.Command {
	return []*cli.Command{in.reportCommand(), in.compareCommand()}
}

func (in *invocation) reportCommand() *cli.Command {
	return &cli.Command{
		Name: "report", Usage: "show a saved sweep", UsageText: "gorun report DIR [flags]", Action: in.reportSweep,
		Flags: []cli.Flag{
			text(outputFlags, "format", "", "`FORMAT`: text, markdown, csv, json, benchstat or html (default: by --out's ending, else text)"),
			toggle(outputFlags, "json", "the same as --format json"),
			text(outputFlags, "out", "", "write to `PATH` instead of standard output", "o"),
			budgetFlag(),
		},
	}
}

func (in *invocation) compareCommand() *cli.Command {
	return &cli.Command{
		Name: "compare", Usage: "say whether overheads changed between two saved sweeps", UsageText: "gorun compare OLD NEW [flags]",
		Flags: []cli.Flag{toggle(outputFlags, "json", "print the answer as JSON"), budgetFlag()}, Action: in.compare,
	}
}

func formatOf(c *cli.Context) string {
	if c.Bool("json") {
		return "json"
	}
	format := strings.ToLower(c.String("format"))
	return cmp.Or(formatByExtension["."+format], format)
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
	paths := slices.DeleteFunc(c.Args().Slice(), func(word string) bool { return word == "--" })
	if len(paths) != len(names) {
		return nil, nil, exit.Usagef("usage: %s %s, where each is a directory that `gorun sweep --out` wrote", c.App.Name, strings.Join(names, " "))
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

func (in *invocation) reportSweep(c *cli.Context) error {
	format, known := cmp.Or(formatOf(c), formatByExtension[filepath.Ext(c.String("out"))], "text"), append([]string{"json"}, report.SweepFormats...)
	if !slices.Contains(known, format) {
		return exit.Unknown("format", format, known)
	}
	sweeps, budget, err := loadSweeps(c, "DIR")
	if err != nil {
		return err
	}
	summary := analysis.Summarise(sweeps[0])
	var rendered bytes.Buffer
	if err := in.writeSummary(&rendered, format, sweeps[0], summary); err != nil {
		return err
	}
	if !c.IsSet("out") {
		_, err = rendered.WriteTo(in.stdout)
	} else if err = atomicfile.Check(c.String("out")); err == nil {
		err = atomicfile.Write(c.String("out"), rendered.Bytes())
	}
	if err != nil {
		return err
	}
	return in.gate(summary.Comparisons, analysis.Missing(summary), budget)
}

func (in *invocation) compare(c *cli.Context) error {
	sweeps, budget, err := loadSweeps(c, "OLD", "NEW")
	if err != nil {
		return err
	}
	changes := analysis.Compare(analysis.Summarise(sweeps[0]), analysis.Summarise(sweeps[1]))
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
		return exit.Errorf(exit.Undecided, "the two sweeps have no comparison in common")
	}
	var comparisons []results.Comparison
	for _, change := range changes.Comparisons {
		comparisons = append(comparisons, change.Comparison)
	}
	return in.gate(comparisons, changes.Missing, budget)
}

// gate applies --max-overhead, if it was given.
func (in *invocation) gate(comparisons []results.Comparison, missing int, budget *float64) error {
	if budget == nil {
		return nil
	}
	err := analysis.Gate(comparisons, missing, *budget)
	if err == nil {
		in.say("passed: every interval is under the budget of %.4g%%", 100**budget)
	}
	return err
}
