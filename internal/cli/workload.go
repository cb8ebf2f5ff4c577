package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/report"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/units"
)

// runWorkload runs `gorun BEFORE... NAME AFTER...`. Only after the name may flags be the workload's own.
func (in *invocation) runWorkload(ctx context.Context, name string, before, after []string) error {
	in.files.Standby.Close() // it suits only a program

	node, err := in.needNode()
	if err != nil {
		return err
	}

	// The flags cannot be parsed until the plugin has described its own, which it may never do.
	in.endAfter(findTimeout(slices.Concat(before, after)))

	plugin, err := node.Plugin(ctx, host.Workload, name)
	if err != nil {
		return err
	}

	rewritten, err := paramsToFlags(plugin, after)
	if err != nil {
		return err
	}

	flags := slices.Concat(before, rewritten)

	if slices.Contains(flags, "--help") {
		description := describePlugin(plugin.Plugin, plugin.Description)
		_, err := fmt.Fprintf(in.stdout, "%s\nFor gorun's own flags, see `gorun --help`.\n", description.text())

		return err
	}

	return in.parse(ctx, flags, func(c *cli.Context) error { return in.measure(c, name) })
}

// paramsToFlags rewrites the workload's own flags as --param, and keeps gorun's. See yieldsToParam for a clash.
func paramsToFlags(plugin *host.Client, args []string) ([]string, error) {
	known := runFlags()

	var flags []string

	for len(args) > 0 {
		taken, rest, err := takeWorkloadFlag(plugin, args, known)
		if err != nil {
			return nil, err
		}

		flags = append(flags, taken...)
		args = rest
	}

	return flags, nil
}

// takeWorkloadFlag takes one flag, with its value, from the arguments that follow a workload's name.
func takeWorkloadFlag(plugin *host.Client, args []string, known []cli.Flag) (taken, rest []string, err error) {
	name, hasValue := flagName(args[0])
	if name == "" {
		return nil, nil, failure.Usagef("%s takes no argument %q; to run a program of that name, put -- before it",
			plugin.Plugin, args[0])
	}

	param := plugin.FindParam(name)

	if flag := findFlag(known, name); flag != nil && (param == nil || !yieldsToParam(flag)) {
		return takeFlag(args, known)
	}

	if param == nil {
		return nil, nil, fmt.Errorf("%s: %w", plugin.Plugin, unknownFlag(args[0], known, paramNames(plugin)...))
	}

	isLast := len(args) == 1
	isSwitch := param.GetType() == pluginpb.ParamType_PARAM_TYPE_BOOL

	switch {
	case hasValue:
		return []string{"--param", strings.TrimLeft(args[0], "-")}, args[1:], nil
	case isSwitch && (isLast || !isBool(args[1])):
		return []string{"--param", name + "=true"}, args[1:], nil
	case isLast:
		return nil, nil, failure.Usagef("%s needs a value", args[0])
	default:
		return []string{"--param", name + "=" + args[1]}, args[2:], nil
	}
}

// flagsThatYield were added after workloads could have parameters of the same names. Every new flag
// of runFlags belongs here, so that a command line keeps its meaning.
var flagsThatYield = []string{
	"virtual-local-rank", "duplicate-stdout-filters", "duplicate-stderr-filters", "logs-specs", "event-log-handler",
	"gpu-priority", "gpu-burst", "gpu-swap", "job-name",
	"ppn", "export", "wdir", "prepend-rank", "rank-order", "hostfile", "host", "rsh", "rsh-args", "oversubscribe",
	"stdin", "hang-timeout", "trace-start", "trace-duration",
}

// yieldsToParam reports whether, after a workload's name, its parameter of the same name wins over the flag.
func yieldsToParam(flag cli.Flag) bool {
	return slices.Contains(flagsThatYield, mainName(flag))
}

func paramNames(plugin *host.Client) []string {
	var names []string
	for _, param := range plugin.Description.GetParams() {
		names = append(names, param.GetName())
	}

	return names
}

func isBool(text string) bool {
	_, err := units.ParseBool(text)

	return err == nil
}

// measure runs a workload as the flags say, and saves and prints its result.
func (in *invocation) measure(c *cli.Context, name string) error {
	goal, err := readGoal(c)
	if err != nil {
		return err
	}

	for _, flag := range programOnlyFlags() {
		if isTurnedOn(c, flag) {
			return failure.Usagef("--%s applies to programs, not to workloads; leave it out", mainName(flag))
		}
	}

	if in.startsHosts(c) {
		if err := in.node.ClosePlugins(host.Workload); err != nil {
			return err
		}

		return in.runOnHosts(c, nil, func() error { return in.measure(c, name) })
	}

	if err := checkOut(c); err != nil {
		return err
	}

	launch, err := in.readLaunch(c)
	if err != nil {
		return err
	}

	if err := in.settleRanks(c, launch.Place, nil); err != nil {
		return err
	}

	request, err := in.readWorkload(c, name)
	if err != nil {
		return err
	}

	workload, err := in.node.PlanWorkload(c.Context, request)
	if err != nil {
		return err
	}

	// The process that described the workload has done its job. The ranks are fresh ones.
	if err := in.node.ClosePlugins(host.Workload); err != nil {
		return err
	}

	result, err := workload.Launch(c.Context, launch, goal, in.console.showProgress)
	in.console.hideProgress()

	if result == nil {
		return err
	}

	// The result is printed even if it cannot be saved, and saved even if it cannot be printed.
	saveErr := save(c, result, nil)
	showErr := show(in, c, result, result.Warnings, func(w io.Writer, _ string, result *results.Result) error {
		return report.Run(w, result)
	})

	return cmp.Or(err, saveErr, showErr)
}
