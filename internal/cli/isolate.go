package cli

import (
	"cmp"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/experiment/isolate"
	"github.com/gorun/gorun/internal/experiment/sweep"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/internal/report"
	"github.com/gorun/gorun/units"
)

func (in *invocation) isolateCommand() *cli.Command {
	return &cli.Command{
		Name: "isolate", Usage: "test whether one tenant of a GPU can ruin another", UsageText: "gorun isolate [flags]", Action: in.isolate,
		Flags: append([]cli.Flag{
			repeated(axisFlags, "interposer", "`VARIANTS` (default: none,optimized)"),
			repeated(axisFlags, "victim", "`TENANTS`, each WORKLOAD or WORKLOAD/CASE (default: stress)"),
			repeated(axisFlags, "neighbour", "`TENANTS` to run beside each victim (default: stress)", "neighbor"),
			repeated(jobFlags, "param", "set a parameter in the workloads that have it, as `KEY=VALUE`"),
			text(jobFlags, "gpu-compute", "50", "the victim's share of `PERCENT`, which is its promise"),
			text(jobFlags, "neighbour-compute", "", "the neighbour's share of `PERCENT` (default: the rest)", "neighbor-compute"),
			text(jobFlags, "gpu-memory", "", "the victim's cap of `SIZE`"),
			text(jobFlags, "neighbour-memory", "", "the neighbour's cap of `SIZE` (default: the victim's)", "neighbor-memory"),
			text(methodFlags, "threshold", "0.8", "fail below this `FRACTION` of the promise"),
			text(methodFlags, "p99-threshold", "", "a `FRACTION` of its own for the p99; 0 never fails (default: --threshold)"),
			text(methodFlags, "duration", "", "measure each pairing for `D` (default: 1s on a GPU, 0.2s on the CPU)"),
			text(methodFlags, "rounds", "3", "`N` rounds of fresh processes"),
			text(methodFlags, "stall-timeout", "5m", "fail an interposer if one of its jobs is silent for `D`"),
		}, strainFlags()...),
	}
}

func parseFraction(text string) (float64, error) {
	value, err := units.ParseFloat(text)
	if err != nil || value < 0 || value > 1 {
		return 0, errors.New("give a fraction from 0 to 1, such as 0.8")
	}
	return value, nil
}

func readIsolation(c *cli.Context) (spec isolate.Request, err error) {
	if words := wordsOf(c); len(words) > 0 {
		return spec, failure.Usagef("isolate takes no argument; did you mean --victim %s?", words[0])
	}
	tenants := func(flag string) []string {
		if !c.IsSet(flag) {
			return []string{"stress"}
		}
		return readList(c.StringSlice(flag))
	}
	spec = isolate.Request{Victims: tenants("victim"), Neighbours: tenants("neighbour"), Env: c.StringSlice("env"), Force: c.Bool("force")}
	var variants []string
	for _, list := range c.StringSlice("interposer") {
		variants = append(variants, sweep.SplitList("interposer", list)...)
	}
	if spec.Interposers, err = interpose.ParseVariants(variants); err == nil {
		spec.Params, err = readPairs("--param", c.StringSlice("param"))
	}
	if err == nil {
		_, err = readPairs("--env", spec.Env)
	}
	readInto(c, "device", hardware.ParseKind, &spec.Device, &err)
	readInto(c, "gpu-compute", interpose.ParseCompute, &spec.Limits.ComputePercent, &err)
	readInto(c, "gpu-memory", interpose.ParseMemory, &spec.Limits.MemoryBytes, &err)
	readInto(c, "neighbour-compute", interpose.ParseCompute, &spec.NeighbourLimits.ComputePercent, &err)
	readInto(c, "neighbour-memory", interpose.ParseMemory, &spec.NeighbourLimits.MemoryBytes, &err)
	readInto(c, "threshold", parseFraction, &spec.Threshold, &err)
	readInto(c, "duration", units.ParseSpan, &spec.Duration, &err)
	readInto(c, "stall-timeout", units.ParseSpan, &spec.Stall, &err)
	readInto(c, "rounds", units.IntBetween(1, 1000), &spec.Rounds, &err)
	if spec.P99Threshold = spec.Threshold; c.IsSet("p99-threshold") {
		readInto(c, "p99-threshold", parseFraction, &spec.P99Threshold, &err)
	}
	neighbour := &spec.NeighbourLimits
	neighbour.MemoryBytes, neighbour.ComputePercent = cmp.Or(neighbour.MemoryBytes, spec.Limits.MemoryBytes), cmp.Or(neighbour.ComputePercent, 100-spec.Limits.ComputePercent)
	if err == nil && neighbour.ComputePercent == 0 {
		err = failure.Usagef("--gpu-compute 100 leaves the neighbour nothing; lower it, or give --neighbour-compute")
	}
	return spec, cmp.Or(err, checkOut(c))
}

func (in *invocation) isolate(c *cli.Context) error {
	spec, err := readIsolation(c)
	if err != nil {
		return err
	}
	node, err := in.needNode()
	if err != nil {
		return err
	}
	plan, err := isolate.NewPlan(c.Context, node, spec)
	if err != nil {
		return err
	}
	in.say("%s of %s each, and the promises' checks", units.Count(plan.Measurements(), "measurement"), plan.Request.Duration)
	err = plan.Run(c.Context, in.console.showProgress, func() error { return save(c, &plan.Result, report.Isolation) })
	if err == nil || len(plan.Result.Pairings) > 0 {
		err = cmp.Or(err, show(in, c, &plan.Result, plan.Result.Warnings, report.Isolation))
	}
	if pairings, promises, interposers := plan.Result.Failures(); err == nil && pairings+promises+interposers > 0 {
		return failure.Errorf(failure.Other, "isolation failed: %s below the threshold, %s broken, %s whose jobs failed",
			units.Count(pairings, "pairing"), units.Count(promises, "promise"), units.Count(interposers, "interposer"))
	}
	return err
}
