package cli

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/units"
)

// Numbers are string flags that we parse ourselves: urfave/cli would read 010 as eight.

const (
	jobFlags      = "Job"
	workloadFlags = "Measuring a workload"
	outputFlags   = "Output"
)

func text(category, name, value, usage string, aliases ...string) cli.Flag {
	return &cli.StringFlag{Category: category, Name: name, Value: value, Usage: usage, Aliases: aliases}
}

func repeated(category, name, usage string, aliases ...string) cli.Flag {
	return &cli.StringSliceFlag{Category: category, Name: name, Usage: usage, Aliases: aliases, KeepSpace: true}
}

func toggle(category, name, usage string) cli.Flag {
	return &cli.BoolFlag{Category: category, Name: name, Usage: usage, DisableDefaultText: true}
}

func logFlags() []cli.Flag {
	return []cli.Flag{
		text(outputFlags, "log-level", "warn", "`LEVEL` of gorun's own log: trace, debug, info, warn, error or off"),
		toggle(outputFlags, "log-json", "write that log as JSON lines"),
	}
}

func runFlags() []cli.Flag {
	return slices.Concat([]cli.Flag{
		fromPET(text(jobFlags, "nproc", "1", "`N` ranks on this node: a number, gpu, cpu or auto", "n", "np", "nproc-per-node")),
		text(jobFlags, "device", hardware.Auto, "`KIND` of device: auto, cuda or cpu"),
		text(jobFlags, "interposer", interpose.None, "interposer, as `NAME[:KEY=VALUE...]`"),
		text(jobFlags, "gpu-memory", "", "cap of `SIZE` for the whole job on each GPU"),
		text(jobFlags, "gpu-compute", "", "share of `PERCENT` for the whole job on each GPU"),
		toggle(jobFlags, "mps", "run the ranks under a private MPS daemon"),
		repeated(jobFlags, "env", "add `KEY=VALUE` to each rank's environment"),
		fromPET(text(jobFlags, "shutdown-timeout", "30s", "`D` between the signal that ends a job and SIGKILL")),
		text(workloadFlags, "duration", "", "measure each case for `D` (default: 10s on a GPU, 2s on the CPU)"),
		text(workloadFlags, "steps", "", "measure `N` steps of each case instead"),
		repeated(workloadFlags, "case", "measure only the case `NAME`"),
		repeated(workloadFlags, "param", "set a workload's parameter, as `KEY=VALUE`"),
		text(workloadFlags, "trace", "", "after measuring, record a few more steps of each case into `DIR`"),
		text(workloadFlags, "trace-steps", "3", "record `N` steps"),
		text(workloadFlags, "trace-events", "500000", "keep the first `N` events of each rank"),
		repeated(workloadFlags, "straggle", "plant a wait in each step of a rank, as `RANK:DELAY`"),
		text(workloadFlags, "peak-tflops", "", "one GPU's peak of `N` TFLOP/s, for MFU (default: from a table)"),
		text(jobFlags, "stall-timeout", "", "fail if a rank is silent for `D` (default: 5m for a workload, never for a program)"),
		toggle(outputFlags, "json", "print the result as JSON"),
		text(outputFlags, "out", "", "save the result as JSON to `PATH`"),
	}, launchFlags(), programOnlyFlags(), logFlags())
}

// readRequest reads the flags that say what any job is, apart from its rank count.
func readRequest(c *cli.Context) (spec job.Request, err error) {
	spec.MPS, spec.Env = c.Bool("mps"), c.StringSlice("env")
	if spec.Device, err = hardware.ParseKind(c.String("device")); err != nil {
		return spec, err
	}
	if spec.Interposer, err = interpose.ParseRequest(c.String("interposer")); err != nil {
		return spec, err
	}
	if _, err = readPairs("--env", spec.Env); err != nil {
		return spec, err
	}
	if spec.Limits.MemoryBytes, err = read(c, "gpu-memory", interpose.ParseMemory); err != nil {
		return spec, err
	}
	if spec.Limits.ComputePercent, err = read(c, "gpu-compute", interpose.ParseCompute); err != nil {
		return spec, err
	}
	if spec.Grace, err = read(c, "shutdown-timeout", units.ParseDuration); err != nil {
		return spec, err
	}
	spec.Stall, err = read(c, "stall-timeout", units.ParseSpan)
	return spec, err
}

// read parses a flag, or returns zero for one that has neither a value nor a default.
func read[T any](c *cli.Context, name string, parse func(string) (T, error)) (value T, err error) {
	if c.String(name) == "" && !c.IsSet(name) {
		return value, nil
	}
	if value, err = parse(c.String(name)); err != nil {
		return value, failure.Usagef("--%s: %w", name, err)
	}
	return value, nil
}

// readInto reads a flag unless *err is set.
func readInto[T any](c *cli.Context, name string, parse func(string) (T, error), target *T, err *error) {
	if *err == nil {
		*target, *err = read(c, name, parse)
	}
}

// readPairs reads KEY=VALUE items, of which the last wins.
func readPairs(flag string, items []string) (map[string]string, error) {
	pairs := map[string]string{}
	for _, item := range items {
		key, value, hasValue := strings.Cut(item, "=")
		if !hasValue || key == "" {
			return nil, failure.Usagef("%s %q is not KEY=VALUE", flag, item)
		}
		pairs[key] = value
	}
	return pairs, nil
}

// readList reads a flag that may be repeated, and may hold items separated by commas.
func readList(values []string) (items []string) {
	for _, value := range values {
		for _, item := range interpose.Split(value, ',') {
			items = append(items, strings.TrimSpace(interpose.Unescape(item)))
		}
	}
	return items
}

// firstSet returns the first of the flags that the user gave, or "".
func firstSet(c *cli.Context, names ...string) string {
	if at := slices.IndexFunc(names, c.IsSet); at >= 0 {
		return names[at]
	}
	return ""
}

func wordsOf(c *cli.Context) []string {
	return slices.DeleteFunc(c.Args().Slice(), func(word string) bool { return word == "--" })
}

// readEach parses the items of a flag that takes a list.
func readEach[T any](c *cli.Context, name string, parse func(string) (T, error)) (values []T, err error) {
	for _, item := range readList(c.StringSlice(name)) {
		value, err := parse(item)
		if err != nil {
			return nil, failure.Usagef("--%s: %w", name, err)
		}
		values = append(values, value)
	}
	return values, nil
}

// strainFlags are those of the commands that strain a GPU on purpose.
func strainFlags() []cli.Flag {
	return []cli.Flag{
		text(jobFlags, "device", hardware.Auto, "`KIND` of device: auto, cuda or cpu"),
		repeated(jobFlags, "env", "add `KEY=VALUE` to each rank's environment"),
		toggle(methodFlags, "force", "run even if other processes are on the GPU"),
		toggle(outputFlags, "json", "print the result as JSON"),
		text(outputFlags, "out", "", "also save it to `PATH`: as HTML if that ends in .html, else as JSON"),
	}
}

func oneOf(noun, value string, choices ...string) (string, error) {
	if choice := strings.ToLower(value); slices.Contains(choices, choice) {
		return choice, nil
	}
	return "", failure.Unknown(noun, value, choices)
}

// soleWord returns a command's one argument.
func soleWord(c *cli.Context) (string, error) {
	words := wordsOf(c)
	if len(words) != 1 {
		return "", failure.Usagef("%s takes one argument, not %d: %s", c.App.Name, len(words), c.App.UsageText)
	}
	return words[0], nil
}
