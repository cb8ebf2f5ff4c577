package cli

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/internal/experiment/sweep"
)

// The headings under which the experiments' help groups flags.
const (
	axisFlags    = "Axes (each takes a list, as a,b)"
	methodFlags  = "Method"
	programFlags = "Timing a program"
)

func sweepFlags() []cli.Flag {
	own := []cli.Flag{
		repeated(axisFlags, "interposer", "`VARIANTS` to compare; the first is the baseline (default: none,optimized)"),
		repeated(axisFlags, "nproc", "rank `COUNTS` (default: 1)", "n", "np"),
		repeated(axisFlags, "gpu-memory", "memory `LIMITS`; none for no limit"),
		repeated(axisFlags, "gpu-compute", "compute `LIMITS`, in percent; none for no limit"),
		repeated(axisFlags, "gpu-priority", "`PRIORITIES`: high, normal, low or none"),
		repeated(axisFlags, "gpu-burst", "whether to use idle time, as `SWITCHES` like false,true; alone, it is true"),
		repeated(axisFlags, "gpu-swap", "whether memory may leave the GPU, as `SWITCHES`; alone, it is true"),
		repeated(axisFlags, "env", "a variable's values, as `KEY=A,B`"),
		repeated(axisFlags, "param", "a workload parameter's values, as `KEY=A,B`"),
		repeated(axisFlags, "case", "measure only these `CASES`, in the workloads that have any of them"),

		text(methodFlags, "file", "", "read the sweep from a YAML `FILE`; flags override it", "f"),
		text(methodFlags, "rounds", "10", "run `N` rounds of fresh processes"),
		text(methodFlags, "duration", "",
			"a trial measures each case for `DURATION` (default: 2s on a GPU, 0.3s on the CPU)"),
		text(methodFlags, "steps", "", "a trial measures `N` steps, in place of --duration"),
		text(methodFlags, "device", "auto", "`KIND` of device: auto, cuda or cpu"),
		toggle(methodFlags, "mps", "run each trial under a private MPS daemon"),
		toggle(methodFlags, "sequential", "run one variant at a time, instead of letting them take turns"),
		text(methodFlags, "job-name", "", "call each trial's job `NAME`"),
		text(methodFlags, "seed", "", "shuffle the variants with seed `N` (default: random)"),
		text(methodFlags, "stall-timeout", "5m", "fail a trial if a rank is silent for `DURATION`"),
		toggle(methodFlags, "dry-run", "print the plan and a time estimate"),
		toggle(methodFlags, "resume", "continue the sweep in the --out directory, and retry its failed trials"),

		text(programFlags, "metric", "", "use the number in the last match of `REGEX`, instead of the wall clock"),
		toggle(programFlags, "higher-is-better", "the metric is a rate, not a time"),
		text(programFlags, "prepare", "", "run the shell `COMMAND` before each trial, untimed"),
		text(programFlags, "trial-timeout", "24h", "fail a trial that runs for `DURATION`"),

		text(outputFlags, "out", "", "save the trials in `DIR` (default: under ~/.local/state/gorun)"),
		toggle(outputFlags, "json", "print the answer as JSON"),
		budgetFlag(),
	}

	return append(own, meetingFlags()...)
}

// readSweep hands the command line to package sweep as text, in the form that a sweep's file also gives.
func (in *invocation) readSweep(c *cli.Context) (*sweep.Request, error) {
	flags, err := readSweepFlags(c)
	if err != nil {
		return nil, err
	}

	command := sweep.Command{
		Flags:  flags,
		Words:  c.Args().Slice(),
		Resume: c.Bool("resume"),
		Say:    in.sayText,
	}

	if at := slices.Index(command.Words, endOfFlags); at >= 0 {
		command.Flags["program"] = sweep.Option{Values: command.Words[at+1:], Origin: "the program after --"}
		command.Words = command.Words[:at]
	}

	if c.IsSet("file") {
		command.File = new(c.String("file"))
	}

	return command.Request()
}

// readSweepFlags returns the flags that the user gave. Their defaults are package sweep's.
func readSweepFlags(c *cli.Context) (sweep.Options, error) {
	options := sweep.Options{}

	for _, name := range sweep.ListOptions {
		for _, list := range c.StringSlice(name) {
			options.AddList(name, "--"+name, list)
		}
	}

	for _, name := range sweep.ScalarOptions {
		if c.IsSet(name) {
			options[name] = sweep.Option{Values: []string{fmt.Sprint(c.Value(name))}, Origin: "--" + name}
		}
	}

	for _, name := range sweep.KeyedOptions {
		for _, item := range c.StringSlice(name) {
			if err := options.AddKeyed(name, item); err != nil {
				return nil, err
			}
		}
	}

	return options, nil
}
