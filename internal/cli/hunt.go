package cli

import (
	"cmp"
	"errors"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/experiment/hunt"
	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/report"
	"github.com/gorun/gorun/units"
)

func (in *invocation) huntCommand() *cli.Command {
	return &cli.Command{
		Name:      "hunt",
		Usage:     "search a workload's parameters for where an interposer costs most",
		UsageText: "gorun hunt WORKLOAD [flags]",
		Flags:     append(huntFlags(), overloadFlags()...),
		Action:    in.hunt,
	}
}

func huntFlags() []cli.Flag {
	return []cli.Flag{
		text(jobFlags, "interposer", "optimized", "the interposer to test, as `NAME[:KEY=VALUE...]`"),
		text(jobFlags, "gpu-memory", "", "limit the job to `SIZE` of memory on each GPU"),
		text(jobFlags, "nproc", "1", "start `N` ranks", "n", "np"),
		repeated(jobFlags, "case", "search only these `CASES`"),
		repeated(jobFlags, "param", "keep a parameter fixed, as `KEY=VALUE`"),
		repeated(jobFlags, "range", "search a number only within `KEY=LOW:HIGH`"),

		text(methodFlags, "collapse", "",
			"look for where the workload's `METRIC`, a rate, falls below its value at the defaults"),
		text(methodFlags, "threshold", "1.25", "report a slowdown by this `RATIO` or more"),
		text(methodFlags, "budget", "5m", "search for `DURATION`"),
		text(methodFlags, "trials", "", "also stop after `N` trials"),
		text(methodFlags, "duration", "",
			"a trial measures for `DURATION` (default: 0.1s on a GPU, 0.03s on the CPU)"),
		text(methodFlags, "trial-timeout", "20s", "give up on a trial after `DURATION`"),
		text(methodFlags, "seed", "", "make the search's random choices with seed `N` (default: random)"),
	}
}

func (in *invocation) hunt(c *cli.Context) error {
	request, err := readHunt(c)
	if err != nil {
		return err
	}

	node, err := in.needNode()
	if err != nil {
		return err
	}

	if err := in.placeRanks(c, &request.Job.Request); err != nil {
		return err
	}

	experiment, err := hunt.New(c.Context, node, request)
	if err != nil {
		return err
	}

	result := &experiment.Result
	in.say("searching %s for %s, with seed %d",
		units.Count(len(result.Searched), "parameter"), request.Budget.Round(time.Millisecond), result.Seed)

	errRun := experiment.Run(c.Context, in.console.showProgress)
	if failure.IsUsage(errRun) {
		return errRun
	}

	// What was found before any other error is still saved and shown.
	errSave := save(c, result, report.Hunt)
	errShow := show(in, c, result, result.Warnings, report.Hunt)

	return cmp.Or(errRun, errSave, errShow)
}

func readHunt(c *cli.Context) (hunt.Request, error) {
	words := wordsOf(c)
	if len(words) != 1 {
		return hunt.Request{}, failure.Usagef("usage: gorun hunt WORKLOAD [flags]; try `gorun hunt stress`")
	}

	request := hunt.Request{Collapse: c.String("collapse"), Force: c.Bool("force")}
	request.Job.Workload = words[0]
	request.Job.Cases = readList(c.StringSlice("case"))

	var err error

	request.Job.Request, err = readRequest(c)
	if err != nil {
		return hunt.Request{}, err
	}

	request.Job.Params, err = readPairs("--param", c.StringSlice("param"))
	if err != nil {
		return hunt.Request{}, err
	}

	request.Ranges, err = readPairs("--range", c.StringSlice("range"))
	if err != nil {
		return hunt.Request{}, err
	}

	readInto(c, "threshold", parseSlowdown, &request.Threshold, &err)
	readInto(c, "budget", units.ParseSpan, &request.Budget, &err)
	readInto(c, "trials", units.IntBetween(1, hunt.MaxTrials), &request.Trials, &err)
	readInto(c, "duration", units.ParseSpan, &request.Duration, &err)
	readInto(c, "trial-timeout", units.ParseSpan, &request.TrialTimeout, &err)
	readInto(c, "seed", units.IntBetween(1, trial.MaxSeed), &request.Seed, &err)

	if err != nil {
		return hunt.Request{}, err
	}

	return request, checkOut(c)
}

func parseSlowdown(text string) (float64, error) {
	ratio, err := units.ParseFloat(text)
	if err != nil || ratio <= 1 {
		return 0, errors.New("give a ratio above 1, such as 1.25")
	}

	return ratio, nil
}
