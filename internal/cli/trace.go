package cli

import (
	"math"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/internal/analyze/trace"
	"github.com/gorun/gorun/internal/report"
	"github.com/gorun/gorun/units"
)

func (in *invocation) traceCommand() *cli.Command {
	const reading = "Reading traces"

	return &cli.Command{
		Name:      "trace",
		Usage:     "show where the time goes in a trace, or what changed between two",
		UsageText: "gorun trace summary PATH... [flags]\ngorun trace diff A B [flags]",
		Description: "A path is a trace from `gorun WORKLOAD --trace DIR` or PyTorch's profiler, plain or gzipped, " +
			"or a directory with one for each rank.",
		Action: in.analyseTraces,
		Flags: append(formatFlags("text, json or html"),
			repeated(reading, "rank", "read only these `RANKS`, such as 0,3"),
			text(reading, "top", "10", "list the top `N` kernels or changes"),
			toggle(reading, "keep-last-step", "analyse the last profiler step too"),
			toggle(reading, "round-us", "round times to whole microseconds, as Holistic Trace Analysis does"),
		),
	}
}

func (in *invocation) analyseTraces(c *cli.Context) error {
	format, err := chooseFormat(c, formatText, formatJSON, formatHTML)
	if err != nil {
		return err
	}

	options, err := readTraceOptions(c)
	if err != nil {
		return err
	}

	switch words := wordsOf(c); {
	case len(words) > 1 && words[0] == "summary":
		return in.summariseTraces(c, format, words[1:], options)
	case len(words) == 3 && words[0] == "diff":
		return in.diffTraces(c, format, words[1], words[2], options)
	default:
		return traceUsageError(words)
	}
}

func readTraceOptions(c *cli.Context) (trace.Options, error) {
	const maxTop = 1_000_000

	ranks, err := readEach(c, "rank", units.IntBetween(0, math.MaxInt32))
	if err != nil {
		return trace.Options{}, err
	}

	top, err := read(c, "top", units.IntBetween(1, maxTop))
	if err != nil {
		return trace.Options{}, err
	}

	return trace.Options{
		Ranks:        ranks,
		Top:          top,
		RoundUS:      c.Bool("round-us"),
		KeepLastStep: c.Bool("keep-last-step"),
	}, nil
}

func (in *invocation) summariseTraces(c *cli.Context, format string, paths []string, options trace.Options) error {
	options.Timeline = format == formatHTML // only HTML draws it

	summary, err := untilInterrupted(c, func() (*trace.Summary, error) { return trace.Summarise(paths, options) })
	if err != nil {
		return err
	}

	return in.publish(c, renderer(format, summary, report.TraceSummary))
}

func (in *invocation) diffTraces(c *cli.Context, format, before, after string, options trace.Options) error {
	diff, err := untilInterrupted(c, func() (*trace.Diff, error) { return trace.Compare(before, after, options) })
	if err != nil {
		return err
	}

	return in.publish(c, renderer(format, diff, report.TraceDiff))
}

// traceUsageError corrects a mistyped verb, or else shows both forms of the command.
func traceUsageError(words []string) error {
	verbs := []string{"summary", "diff"}

	isTypo := len(words) > 0 && !slices.Contains(verbs, words[0]) && suggest.Closest(words[0], verbs) != ""
	if isTypo {
		return suggest.Unknown("trace command", words[0], verbs)
	}

	return failure.Usagef("usage: gorun trace summary PATH, or gorun trace diff A B; " +
		"to record a trace, give a workload --trace DIR")
}
