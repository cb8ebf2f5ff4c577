package cli

import (
	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/analyze/trace"
	"github.com/gorun/gorun/internal/report"
	"github.com/gorun/gorun/units"
)

func (in *invocation) traceCommand() *cli.Command {
	const reading = "Reading traces"
	return &cli.Command{
		Name: "trace", Usage: "say where the time goes in a trace, or what changed between two", Action: in.readTraces,
		UsageText:   "gorun trace summary PATH... [flags]\ngorun trace diff A B [flags]",
		Description: "A path is a trace from `gorun WORKLOAD --trace DIR` or PyTorch's profiler, plain or gzipped, or a directory with one for each rank.",
		Flags: append(formatFlags("text, json or html"),
			repeated(reading, "rank", "only these `RANKS`, such as 0,3"),
			text(reading, "top", "10", "list `N` kernels or changes"),
			toggle(reading, "keep-last-step", "analyse the last profiler step too"),
			toggle(reading, "round-us", "round times to whole microseconds, as Holistic Trace Analysis does")),
	}
}

func readTraceOptions(c *cli.Context) (options trace.Options, err error) {
	options.RoundUS, options.KeepLastStep = c.Bool("round-us"), c.Bool("keep-last-step")
	if options.Ranks, err = readEach(c, "rank", units.IntBetween(0, 1<<30)); err != nil {
		return options, err
	}
	options.Top, err = read(c, "top", units.IntBetween(1, 1_000_000))
	return options, err
}

func (in *invocation) readTraces(c *cli.Context) error {
	format, err := chooseFormat(c, "text", "json", "html")
	if err != nil {
		return err
	}
	options, err := readTraceOptions(c)
	if err != nil {
		return err
	}
	switch words := wordsOf(c); {
	case len(words) > 1 && words[0] == "summary":
		options.Timeline = format == "html"
		summary, err := untilInterrupted(c, func() (*trace.Summary, error) { return trace.Summarise(words[1:], options) })
		if err != nil {
			return err
		}
		return in.publish(c, renderer(format, summary, report.TraceSummary))
	case len(words) == 3 && words[0] == "diff":
		diff, err := untilInterrupted(c, func() (*trace.Diff, error) { return trace.Compare(words[1], words[2], options) })
		if err != nil {
			return err
		}
		return in.publish(c, renderer(format, diff, report.TraceDiff))
	case len(words) > 0 && failure.Closest(words[0], []string{"summary", "diff"}) != "" && words[0] != "summary" && words[0] != "diff":
		return failure.Unknown("trace command", words[0], []string{"summary", "diff"})
	}
	return failure.Usagef("usage: gorun trace summary PATH, or gorun trace diff A B; to record a trace, give a workload --trace DIR")
}
