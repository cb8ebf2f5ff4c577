package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/atomicfile"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/internal/report"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/rendezvous"
	"github.com/gorun/gorun/units"
)

var defaultDuration = map[string]time.Duration{hardware.CUDA: 10 * time.Second, hardware.CPU: 2 * time.Second}

func (in *invocation) runWorkload(ctx context.Context, name string, before, after []string) error {
	node, err := in.needNode()
	if err != nil {
		return err
	}
	plugin, err := node.Plugin(ctx, host.Workload, name)
	if err != nil {
		return err
	}
	flags, err := paramsToFlags(plugin, after)
	if err != nil {
		return err
	}
	if flags = slices.Concat(before, flags); slices.Contains(flags, "--help") {
		_, err := fmt.Fprintf(in.stdout, "%s\nFor gorun's own flags, see `gorun --help`.\n", describePlugin(plugin.Plugin, plugin.Description).text())
		return err
	}
	return in.parse(ctx, flags, func(c *cli.Context) error { return in.measure(c, name) })
}

// paramsToFlags rewrites the workload's own flags as --param, and keeps gorun's, which win a clash.
func paramsToFlags(plugin *host.Client, args []string) (flags []string, err error) {
	known := runFlags()
	for len(args) > 0 {
		name, hasValue := flagName(args[0])
		param := plugin.FindParam(name)
		var taken []string
		switch {
		case name == "":
			return nil, failure.Usagef("%s takes no argument %q; to run a program of that name, put -- before it", plugin.Plugin, args[0])
		case findFlag(known, name) != nil:
			if taken, args, err = takeFlag(args, known); err != nil {
				return nil, err
			}
		case param == nil:
			var names []string
			for _, p := range plugin.Description.GetParams() {
				names = append(names, p.GetName())
			}
			return nil, fmt.Errorf("%s: %w", plugin.Plugin, unknownFlag(args[0], known, names...))
		case hasValue:
			taken, args = []string{"--param", strings.TrimLeft(args[0], "-")}, args[1:]
		case param.GetType() == pluginpb.ParamType_PARAM_TYPE_BOOL && (len(args) == 1 || !isBool(args[1])):
			taken, args = []string{"--param", name + "=true"}, args[1:]
		case len(args) == 1:
			return nil, failure.Usagef("%s needs a value", args[0])
		default:
			taken, args = []string{"--param", name + "=" + args[1]}, args[2:]
		}
		flags = append(flags, taken...)
	}
	return flags, nil
}

func isBool(text string) bool {
	_, err := units.ParseBool(text)
	return err == nil
}

func readGoal(c *cli.Context) (goal harness.Goal, err error) {
	if c.IsSet("steps") && c.IsSet("duration") {
		return goal, failure.Usagef("--steps and --duration both say how long to measure; give one")
	}
	if goal.Duration, err = read(c, "duration", units.ParseSpan); err != nil {
		return goal, err
	}
	goal.Steps, err = read(c, "steps", units.IntBetween(1, harness.MaxSteps))
	return goal, err
}

// readAnalysis reads the flags that help to say where a step's time goes.
func readAnalysis(c *cli.Context, spec *job.WorkloadRequest) (err error) {
	spec.Straggle = map[int]time.Duration{}
	for _, item := range readList(c.StringSlice("straggle")) {
		rankText, delayText, _ := strings.Cut(item, ":")
		rank, errRank := units.IntBetween(0, rendezvous.MaxGroup)(rankText)
		delay, errDelay := units.ParseSpan(delayText)
		if errRank != nil || errDelay != nil || delay > time.Minute {
			return failure.Usagef("--straggle %.40q: give RANK:DELAY, such as 1:5ms, with a delay of at most a minute", item)
		}
		spec.Straggle[rank] = delay
	}
	if spec.PeakTFLOPS, err = read(c, "peak-tflops", units.ParseFloat); err != nil {
		return err
	} else if c.IsSet("peak-tflops") && spec.PeakTFLOPS < 1e-6 {
		return failure.Usagef("--peak-tflops: give a number above 0")
	}
	if flag := firstSet(c, "trace-steps", "trace-events"); flag != "" && !c.IsSet("trace") {
		return failure.Usagef("--%s needs --trace DIR", flag)
	} else if !c.IsSet("trace") {
		return nil
	}
	if spec.Trace.Steps, err = read(c, "trace-steps", units.IntBetween(1, harness.MaxTraceSteps)); err != nil {
		return err
	}
	if spec.Trace.MaxEvents, err = read(c, "trace-events", units.IntBetween(1, harness.MaxTraceEvents)); err != nil {
		return err
	}
	// Files of an earlier trace would be read as this one's ranks.
	if dir := c.String("trace"); dir == "" || !archive.IsEmpty(dir) {
		return failure.Usagef("--trace %q: name a directory that is new or empty", dir)
	}
	if spec.Trace.Dir, err = filepath.Abs(c.String("trace")); err == nil {
		err = os.MkdirAll(spec.Trace.Dir, 0o777)
	}
	if err = cmp.Or(err, atomicfile.Check(filepath.Join(spec.Trace.Dir, "rank-0.json"))); err != nil {
		return failure.Usagef("--trace: %w; name a writable directory", err)
	}
	return nil
}

func (in *invocation) planWorkload(c *cli.Context, name string) (*job.Workload, error) {
	spec := job.WorkloadRequest{Workload: name, Cases: readList(c.StringSlice("case"))}
	var err error
	if spec.Request, err = readRequest(c); err != nil {
		return nil, err
	}
	if spec.Params, err = readPairs("--param", c.StringSlice("param")); err != nil {
		return nil, err
	}
	if err := readAnalysis(c, &spec); err != nil {
		return nil, err
	}
	if err := in.placeRanks(c, &spec.Request); err != nil {
		return nil, err
	}
	workload, err := in.node.PlanWorkload(c.Context, spec)
	if err != nil {
		return nil, err
	}
	return workload, in.node.ClosePlugins(host.Workload)
}

func (in *invocation) measure(c *cli.Context, name string) error {
	goal, err := readGoal(c)
	if err != nil {
		return err
	}
	if err := checkOut(c); err != nil {
		return err
	}
	for _, flag := range programOnlyFlags() {
		if name := flag.Names()[0]; c.IsSet(name) {
			return failure.Usagef("--%s applies to programs, not to workloads; leave it out", name)
		}
	}
	launch, err := in.readLaunch(c)
	if err != nil {
		return err
	}
	workload, err := in.planWorkload(c, name)
	if err != nil {
		return err
	}
	var warnings []string
	if goal = workload.Goal(goal, defaultDuration[workload.Device.Kind]); goal.Steps != 0 && goal.Steps < harness.MinSteps {
		goal.Steps, warnings = harness.MinSteps, []string{fmt.Sprintf("--steps was raised to %d, the fewest that are measured", harness.MinSteps)}
	}
	agreeOn(launch, workload.Request.Request)
	launch.Terms["the workload"], launch.Terms["--device"] = fmt.Sprint(name, slices.Sorted(slices.Values(workload.Request.Cases)), workload.Header().Params), workload.Device.Kind
	launch.Terms["--steps or --duration"] = fmt.Sprint(goal)
	launch.Terms["--trace or --trace-steps"] = fmt.Sprint(c.IsSet("trace"), workload.Request.Trace.Steps)
	launch.Terms["--straggle"] = fmt.Sprint(workload.Request.Straggle)

	var result *results.Result
	err = in.node.Attempt(c.Context, launch, workload.Request.Request, func(ctx context.Context, placement job.Placement) error {
		placed, err := workload.At(ctx, placement)
		if err == nil {
			result, err = placed.Measure(ctx, goal, in.console.showProgress)
		}
		return err
	})
	if in.console.hideProgress(); result == nil {
		return err
	}
	result.Warnings = append(result.Warnings, warnings...)
	// The result is printed even if it cannot be saved, and saved even if it cannot be printed.
	return cmp.Or(err, save(c, result, nil), show(in, c, result, result.Warnings, func(w io.Writer, _ string, r *results.Result) error { return report.Run(w, r) }))
}
