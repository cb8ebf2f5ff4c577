package cli

import (
	"os"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/analyze/fit"
	"github.com/gorun/gorun/internal/report"
	"github.com/gorun/gorun/units"
)

func (in *invocation) fitCommand() *cli.Command {
	const fitting, predicting = "Fitting", "Predicting"
	return &cli.Command{
		Name: "fit", Usage: "fit latency and bandwidth to a collective's times", UsageText: "gorun fit FILE [flags]", Action: in.fitCollective,
		Description: "FILE is the output of `gorun collectives`, as text or JSON, or of nccl-tests; - is standard input.",
		Flags: append(formatFlags("text, json or html, which has the plots"),
			text(fitting, "op", "", "the `OPERATION` to fit, where the file has several or names none (default: all-reduce, else the first)"),
			text(fitting, "ranks", "", "the `N` ranks that were measured, likewise"),
			toggle(fitting, "in-place", "fit the in-place times"),
			text(fitting, "segments", "3", "use at most `N` lines"),
			repeated(predicting, "predict-size", "predict these `SIZES`, such as 100m,4g"),
			repeated(predicting, "predict-ranks", "predict these rank `COUNTS`, such as 16,64")),
	}
}

func readFitOptions(c *cli.Context) (options fit.Options, err error) {
	const mostRanks, mostSegments = 1 << 24, 8
	options.InPlace = c.Bool("in-place")
	if options.Op, err = read(c, "op", fit.ParseOperation); err != nil {
		return options, err
	}
	if options.Ranks, err = read(c, "ranks", units.IntBetween(1, mostRanks)); err != nil {
		return options, err
	}
	if options.MaxSegments, err = read(c, "segments", units.IntBetween(1, mostSegments)); err != nil {
		return options, err
	}
	if options.PredictSizes, err = readEach(c, "predict-size", units.ParseSize); err != nil {
		return options, err
	}
	options.PredictRanks, err = readEach(c, "predict-ranks", units.IntBetween(2, mostRanks))
	return options, err
}

func (in *invocation) fitCollective(c *cli.Context) error {
	format, err := chooseFormat(c, "text", "json", "html")
	if err != nil {
		return err
	}
	options, err := readFitOptions(c)
	if err != nil {
		return err
	}
	paths := wordsOf(c)
	if len(paths) != 1 {
		return failure.Usagef("usage: gorun fit FILE, where FILE is the output of `gorun collectives` or of nccl-tests")
	}
	model, err := untilInterrupted(c, func() (*fit.Fit, error) {
		if paths[0] == "-" {
			return fit.From("standard input", in.stdin, options)
		}
		file, err := os.Open(paths[0])
		if err != nil {
			return nil, failure.Usagef("cannot %w", err)
		}
		defer file.Close()
		return fit.From(paths[0], file, options)
	})
	if err != nil {
		return err
	}
	return in.publish(c, renderer(format, model, report.Fit))
}
