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
	const (
		fitting    = "Fitting"
		predicting = "Predicting"
	)

	return &cli.Command{
		Name:        "fit",
		Usage:       "fit latency and bandwidth to a collective's times",
		UsageText:   "gorun fit FILE [flags]",
		Description: "FILE is the output of nccl-tests or `gorun collectives` (text or JSON); - is standard input.",
		Action:      in.fitCollective,
		Flags: append(formatFlags("text, json or html, which has the plots"),
			text(fitting, "op", "",
				"fit this `OPERATION`, if the file has several or names none (default: all-reduce, else the first)"),
			text(fitting, "ranks", "", "fit the times of `N` ranks, if the file has several counts or names none"),
			text(fitting, "type", "", "fit the rows of this data `TYPE` (default: float, else the first)"),
			text(fitting, "redop", "", "fit the rows of this `REDUCTION` (default: sum, else the first)"),
			toggle(fitting, "in-place", "fit the in-place times"),
			text(fitting, "segments", "3", "fit at most `N` straight segments"),
			repeated(predicting, "predict-size", "predict the time at these `SIZES`, such as 100m,4g"),
			repeated(predicting, "predict-ranks", "predict the time at these rank `COUNTS`, such as 16,64"),
		),
	}
}

func (in *invocation) fitCollective(c *cli.Context) error {
	format, err := chooseFormat(c, formatText, formatJSON, formatHTML)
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

	model, err := untilInterrupted(c, func() (*fit.Fit, error) { return in.fitFile(paths[0], options) })
	if err != nil {
		return err
	}

	return in.publish(c, renderer(format, model, report.Fit))
}

func readFitOptions(c *cli.Context) (fit.Options, error) {
	const (
		maxRanks    = 1 << 24
		maxSegments = 8
	)

	options := fit.Options{
		DataType:  c.String("type"),
		Reduction: c.String("redop"),
		InPlace:   c.Bool("in-place"),
	}

	var err error

	readInto(c, "op", fit.ParseOperation, &options.Op, &err)
	readInto(c, "ranks", units.IntBetween(1, maxRanks), &options.Ranks, &err)
	readInto(c, "segments", units.IntBetween(1, maxSegments), &options.MaxSegments, &err)

	if err != nil {
		return fit.Options{}, err
	}

	options.PredictSizes, err = readEach(c, "predict-size", units.ParseSize)
	if err != nil {
		return fit.Options{}, err
	}

	options.PredictRanks, err = readEach(c, "predict-ranks", units.IntBetween(2, maxRanks))

	return options, err
}

func (in *invocation) fitFile(path string, options fit.Options) (*fit.Fit, error) {
	if path == "-" {
		return fit.From("standard input", in.files.Stdin, options)
	}

	file, err := os.Open(path)
	if err != nil {
		return nil, failure.Usagef("cannot %w", err) // the error begins "open PATH"
	}
	defer file.Close()

	return fit.From(path, file, options)
}
