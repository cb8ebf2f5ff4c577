package cli

import (
	"io"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/analyze/fit"
	"github.com/gorun/gorun/internal/analyze/network"
	"github.com/gorun/gorun/internal/measure/atomicfile"
	"github.com/gorun/gorun/internal/report"
	"github.com/gorun/gorun/units"
)

func (in *invocation) fitCommand() *cli.Command {
	const (
		fitting    = "Fitting"
		predicting = "Predicting"
		modelling  = "Making a cluster model"
	)

	return &cli.Command{
		Name:        "fit",
		Usage:       "fit latency and bandwidth to a collective's times",
		UsageText:   "gorun fit FILE [flags]\ngorun fit FILE... --cluster-out MODEL [flags]",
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
			text(modelling, "cluster-out", "", "write a model of the cluster to `PATH`, for gorun predict"),
			text(modelling, "gpus-per-node", "", "take `N` ranks a node for a table that does not list its hosts"),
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
	if len(paths) > 0 && c.IsSet("cluster-out") {
		return in.fitCluster(c, format, paths, options)
	}

	if len(paths) != 1 {
		return failure.Usagef("usage: gorun fit FILE, where FILE is the output of `gorun collectives` or of " +
			"nccl-tests; several files make a cluster model, with --cluster-out")
	}

	model, err := untilInterrupted(c, func() (*fit.Fit, error) { return readTable(in, paths[0], options, fit.From) })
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

// readTable passes a file, or standard input for "-", to one of package fit's readers.
func readTable[T any](
	in *invocation, path string, options fit.Options, read func(string, io.Reader, fit.Options) (T, error),
) (T, error) {
	if path == "-" {
		return read("standard input", in.files.Stdin, options)
	}

	file, err := os.Open(path)
	if err != nil {
		var zero T

		return zero, failure.Usagef("cannot %w", err) // the error begins "open PATH"
	}
	defer file.Close()

	return read(path, file, options)
}

func (in *invocation) fitCluster(c *cli.Context, format string, paths []string, options fit.Options) error {
	out := c.String("cluster-out")

	if err := checkClusterOut(c, paths); err != nil {
		return err
	}

	gpusPerNode, err := read(c, "gpus-per-node", units.IntBetween(1, network.MaxGPUsPerNode))
	if err != nil {
		return err
	}

	fitted, err := untilInterrupted(c, func() (*network.Fitted, error) {
		var all []fit.Run

		for _, path := range paths {
			runs, err := readTable(in, path, options, fit.ReadRuns)
			if err != nil {
				return nil, err
			}

			all = append(all, runs...)
		}

		return network.Fit(network.NameOf(out), all, gpusPerNode)
	})
	if err != nil {
		return err
	}

	encoded, err := fitted.Model.Encode()
	if err != nil {
		return err
	}

	if err := atomicfile.Write(out, encoded); err != nil {
		return err
	}

	return in.publish(c, renderer(format, fitted, report.Cluster))
}

func checkClusterOut(c *cli.Context, inputs []string) error {
	out := c.String("cluster-out")

	if name := firstSet(c, "predict-size", "predict-ranks", "segments"); name != "" {
		return failure.Usagef("--%s is for one table; ask a cluster model with `gorun predict --collective`", name)
	}

	if input := inputAt(out, inputs); input != "" {
		return failure.Usagef("--cluster-out would overwrite %s, which is being read; name another file", input)
	}

	if c.IsSet("out") && filepath.Clean(c.String("out")) == filepath.Clean(out) {
		return failure.Usagef("--out and --cluster-out are both %s; name two files", out)
	}

	if err := atomicfile.Check(out); err != nil {
		return failure.Usagef("--cluster-out: %w; name a file in a writable directory", err)
	}

	return nil
}
