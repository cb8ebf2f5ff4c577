package cli

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/experiment/isolate"
	"github.com/gorun/gorun/internal/experiment/sweep"
	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/internal/report"
	"github.com/gorun/gorun/units"
)

func (in *invocation) isolateCommand() *cli.Command {
	return &cli.Command{
		Name:      "isolate",
		Usage:     "test whether one tenant of a GPU can harm another",
		UsageText: "gorun isolate [flags]",
		Flags:     append(isolateFlags(), overloadFlags()...),
		Action:    in.isolate,
	}
}

func isolateFlags() []cli.Flag {
	return []cli.Flag{
		repeated(axisFlags, "interposer", "`VARIANTS` to test (default: none,optimized)"),
		repeated(axisFlags, "victim", "`TENANTS` to measure, each WORKLOAD or WORKLOAD/CASE (default: stress)"),
		repeated(axisFlags, "neighbour", "`TENANTS` to run beside each victim (default: stress)", "neighbor"),

		repeated(programFlags, "victim-program", "measure the shell `COMMAND`, which runs to its end each time"),
		repeated(programFlags, "neighbour-program", "run the shell `COMMAND` beside each victim, until it is stopped",
			"neighbor-program"),
		text(programFlags, "metric", "", "use the number in a victim's last match of `REGEX`, not the wall clock"),
		toggle(programFlags, "higher-is-better", "the metric is a rate, not a time"),
		text(programFlags, "p99-metric", "", "take a victim's p99 latency from its last match of `REGEX`"),
		text(programFlags, "neighbour-ready", "", "start a victim once the neighbour prints a match of `REGEX`",
			"neighbor-ready"),
		text(programFlags, "neighbour-warmup", "15s", "or else, `DURATION` after the neighbour starts",
			"neighbor-warmup"),
		text(programFlags, "trial-timeout", "30m", "fail a victim that runs, or a neighbour not ready, for `DURATION`"),

		repeated(jobFlags, "param", "set a parameter in the workloads that have it, as `KEY=VALUE`"),
		text(jobFlags, "gpu-compute", "",
			"limit the victim to `PERCENT` of the GPU's time (default: 50, or none if its priority is higher)"),
		text(jobFlags, "neighbour-compute", "",
			"limit the neighbour to `PERCENT` of the GPU's time (default: the rest)", "neighbor-compute"),
		text(jobFlags, "gpu-memory", "", "limit the victim to `SIZE` of memory"),
		text(jobFlags, "neighbour-memory", "",
			"limit the neighbour to `SIZE` of memory (default: the victim's)", "neighbor-memory"),
		text(jobFlags, "gpu-priority", "", "the victim's `PRIORITY`: high, normal or low"),
		text(jobFlags, "neighbour-priority", "", "the neighbour's `PRIORITY`: high, normal or low",
			"neighbor-priority"),
		toggle(jobFlags, "gpu-burst", "let the victim use idle time beyond its share"),
		toggle(jobFlags, "neighbour-burst", "let the neighbour use idle time beyond its share", "neighbor-burst"),

		text(methodFlags, "threshold", "0.8", "fail below this `FRACTION` of the expected share"),
		text(methodFlags, "p99-threshold", "",
			"a separate `FRACTION` for the p99; 0 never fails (default: --threshold)"),
		text(methodFlags, "duration", "",
			"measure each pairing for `DURATION` (default: 1s on a GPU, 0.2s on the CPU)"),
		text(methodFlags, "rounds", "3", "run `N` rounds of fresh processes"),
		text(methodFlags, "seed", "", "shuffle the interposers with seed `N` (default: random)"),
		text(methodFlags, "stall-timeout", "5m", "fail an interposer if one of its jobs is silent for `DURATION`"),
	}
}

func (in *invocation) isolate(c *cli.Context) error {
	request, err := readIsolate(c)
	if err != nil {
		return err
	}

	node, err := in.needNode()
	if err != nil {
		return err
	}

	experiment, err := isolate.New(c.Context, node, request)
	if err != nil {
		return err
	}

	measurements := units.Count(experiment.Measurements(), "measurement")
	if len(request.Programs.Victims) == 0 {
		measurements += fmt.Sprintf(" of %s each", experiment.Request.Duration)
	}

	in.say("%s, after checking the limits", measurements)

	result := &experiment.Result
	saveResult := func() error { return save(c, result, report.Isolation) }

	errRun := experiment.Run(c.Context, in.console.showProgress, saveResult)
	if errRun != nil && len(result.Pairings) == 0 {
		return errRun
	}

	// What was measured before an error is still shown.
	errShow := show(in, c, result, result.Warnings, report.Isolation)

	return cmp.Or(errRun, errShow, experiment.Verdict())
}

func readIsolate(c *cli.Context) (isolate.Request, error) {
	if words := wordsOf(c); len(words) > 0 {
		return isolate.Request{}, failure.Usagef(
			"isolate takes no argument; did you mean --victim %s? A program is --victim-program 'COMMAND'", words[0])
	}

	request := isolate.Request{
		Victims:    readList(c.StringSlice("victim")),
		Neighbours: readList(c.StringSlice("neighbour")),
		Env:        c.StringSlice("env"),
		Force:      c.Bool("force"),
	}

	var err error

	request.Interposers, err = readInterposers(c)
	if err != nil {
		return isolate.Request{}, err
	}

	request.Params, err = readPairs("--param", c.StringSlice("param"))
	if err != nil {
		return isolate.Request{}, err
	}

	if _, err := readPairs("--env", request.Env); err != nil {
		return isolate.Request{}, err
	}

	request.Limits.Burst = c.Bool("gpu-burst")
	request.NeighbourLimits.Burst = c.Bool("neighbour-burst")
	request.Programs, err = readIsolatedPrograms(c)

	readInto(c, "gpu-priority", interpose.ParsePriority, &request.Limits.Priority, &err)
	readInto(c, "neighbour-priority", interpose.ParsePriority, &request.NeighbourLimits.Priority, &err)
	readInto(c, "device", hardware.ParseKind, &request.Device, &err)
	readInto(c, "gpu-compute", interpose.ParseCompute, &request.Limits.ComputePercent, &err)
	readInto(c, "gpu-memory", interpose.ParseMemory, &request.Limits.Memory, &err)
	readInto(c, "neighbour-compute", interpose.ParseCompute, &request.NeighbourLimits.ComputePercent, &err)
	readInto(c, "neighbour-memory", interpose.ParseMemory, &request.NeighbourLimits.Memory, &err)
	readInto(c, "threshold", parseFraction, &request.Threshold, &err)
	readInto(c, "duration", units.ParseSpan, &request.Duration, &err)
	readInto(c, "stall-timeout", units.ParseSpan, &request.Stall, &err)
	readInto(c, "rounds", units.IntBetween(1, isolate.MaxRounds), &request.Rounds, &err)
	readInto(c, "seed", units.IntBetween(1, trial.MaxSeed), &request.Seed, &err)

	request.P99Threshold = request.Threshold
	if c.IsSet("p99-threshold") {
		readInto(c, "p99-threshold", parseFraction, &request.P99Threshold, &err)
	}

	if err != nil {
		return isolate.Request{}, err
	}

	return request, checkOut(c)
}

func readIsolatedPrograms(c *cli.Context) (programs isolate.Programs, err error) {
	programs.Victims = c.StringSlice("victim-program")
	programs.Neighbours = c.StringSlice("neighbour-program")
	programs.HigherIsBetter = c.Bool("higher-is-better")

	readInto(c, "metric", trial.ParseMetric, &programs.Metric, &err)
	readInto(c, "p99-metric", trial.ParseMetric, &programs.P99Metric, &err)
	readInto(c, "neighbour-ready", regexp.Compile, &programs.Ready, &err)
	readInto(c, "neighbour-warmup", units.ParseDuration, &programs.Warmup, &err)
	readInto(c, "trial-timeout", units.ParseSpan, &programs.Timeout, &err)

	return programs, err
}

func readInterposers(c *cli.Context) ([]interpose.Request, error) {
	var variants []string
	for _, list := range c.StringSlice("interposer") {
		variants = append(variants, sweep.SplitList("interposer", list)...)
	}

	return interpose.ParseVariants(variants)
}

func parseFraction(text string) (float64, error) {
	fraction, err := units.ParseFloat(text)
	if err != nil || fraction < 0 || fraction > 1 {
		return 0, errors.New("give a fraction from 0 to 1, such as 0.8")
	}

	return fraction, nil
}
