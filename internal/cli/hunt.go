package cli

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/experiment/hunt"
	"github.com/gorun/gorun/internal/experiment/sweep"
	"github.com/gorun/gorun/internal/report"
	"github.com/gorun/gorun/units"
)

func (in *invocation) huntCommand() *cli.Command {
	return &cli.Command{
		Name: "hunt", Usage: "search a workload's parameters for where an interposer costs most", UsageText: "gorun hunt WORKLOAD [flags]", Action: in.hunt,
		Flags: append([]cli.Flag{
			text(jobFlags, "interposer", "optimized", "interposer, as `NAME[:KEY=VALUE...]`"),
			text(jobFlags, "gpu-memory", "", "its cap of `SIZE`"),
			text(jobFlags, "nproc", "1", "`N` ranks", "n"),
			repeated(jobFlags, "case", "search only these `CASES`"),
			repeated(jobFlags, "param", "hold a parameter, as `KEY=VALUE`"),
			repeated(jobFlags, "range", "search a number only within `KEY=LOW:HIGH`"),
			text(methodFlags, "collapse", "", "look for where the workload's `METRIC`, a rate, falls below its value at the defaults"),
			text(methodFlags, "threshold", "1.25", "report a slowdown by this `RATIO` or more"),
			text(methodFlags, "budget", "5m", "search for `D`"),
			text(methodFlags, "trials", "", "or stop after `N` trials"),
			text(methodFlags, "duration", "", "a trial measures for `D` (default: 0.1s on a GPU, 0.03s on the CPU)"),
			text(methodFlags, "trial-timeout", "20s", "give up on a trial after `D`"),
			text(methodFlags, "seed", "", "`N` that fixes the search's choices (default: random)"),
		}, strainFlags()...),
	}
}

func parseSlowdown(text string) (float64, error) {
	value, err := units.ParseFloat(text)
	if err != nil || value <= 1 {
		return 0, errors.New("give a ratio above 1, such as 1.25")
	}
	return value, nil
}

func readHunt(c *cli.Context) (spec hunt.Request, err error) {
	words := wordsOf(c)
	if len(words) != 1 {
		return spec, failure.Usagef("usage: gorun hunt WORKLOAD [flags]; try `gorun hunt stress`")
	}
	spec = hunt.Request{Collapse: c.String("collapse"), Force: c.Bool("force")}
	spec.Job.Workload, spec.Job.Cases = words[0], readList(c.StringSlice("case"))
	if spec.Job.Request, err = readRequest(c); err == nil {
		spec.Job.Params, err = readPairs("--param", c.StringSlice("param"))
	}
	if err == nil {
		spec.Ranges, err = readPairs("--range", c.StringSlice("range"))
	}
	var seed int
	readInto(c, "threshold", parseSlowdown, &spec.Threshold, &err)
	readInto(c, "budget", units.ParseSpan, &spec.Budget, &err)
	readInto(c, "trials", units.IntBetween(1, sweep.MaxTrials), &spec.Trials, &err)
	readInto(c, "duration", units.ParseSpan, &spec.Duration, &err)
	readInto(c, "trial-timeout", units.ParseSpan, &spec.TrialTimeout, &err)
	readInto(c, "seed", units.IntBetween(1, math.MaxInt32), &seed, &err)
	spec.Seed = uint64(seed)
	return spec, cmp.Or(err, checkOut(c))
}

func (in *invocation) hunt(c *cli.Context) error {
	spec, err := readHunt(c)
	if err != nil {
		return err
	}
	node, err := in.needNode()
	if err != nil {
		return err
	}
	if err := in.placeRanks(c, &spec.Job.Request); err != nil {
		return err
	}
	plan, err := hunt.NewPlan(c.Context, node, spec)
	if err != nil {
		return err
	}
	in.say("searching %s for %s, with seed %d", units.Count(len(plan.Result.Searched), "parameter"), spec.Budget.Round(time.Millisecond), plan.Request.Seed)
	if err = plan.Run(c.Context, in.console.showProgress); failure.IsUsage(err) {
		return err
	}
	return cmp.Or(err, save(c, &plan.Result, report.Hunt), show(in, c, &plan.Result, plan.Result.Warnings, report.Hunt))
}
