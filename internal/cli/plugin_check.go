package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/internal/plugindev/conformance"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/interposers"
	"github.com/gorun/gorun/units"
	"github.com/gorun/gorun/workloads/kernelstorm"
)

func (in *invocation) pluginCheckCommand() *cli.Command {
	return &cli.Command{
		Name:        "check",
		Usage:       "run the conformance suite on a plugin",
		UsageText:   "gorun plugin check PATH [flags]",
		Description: "PATH is the plugin's executable, or the name of a plugin that `gorun list` shows.",
		Action:      in.checkPlugin,
		Flags: []cli.Flag{
			text(jobFlags, "nproc", "2", "check with `N` ranks", "n", "np"),
			deviceFlag(),
			repeated(jobFlags, "param", "set a workload's parameter or an interposer's option, as `KEY=VALUE`"),
			text(jobFlags, "timeout", job.PluginTimeout.String(),
				"give the plugin `DURATION` to start, and for each call"),
			toggle(outputFlags, "json", "print the findings as JSON"),
		},
	}
}

func (in *invocation) checkPlugin(c *cli.Context) error {
	config, err := in.readCheck(c)
	if err != nil {
		return err
	}

	var (
		findings []conformance.Finding
		errPrint error
	)

	// Text is printed as each check ends, and JSON after the last.
	err = conformance.Check(c.Context, config, func(finding conformance.Finding) {
		findings = append(findings, finding)

		if !c.Bool("json") {
			line := fmt.Sprintf("%-4s  %-13s  %s", finding.Verdict, finding.Check, finding.Detail)
			errPrint = in.print(strings.TrimSpace(line) + "\n")
		}
	})

	failedCheck, hasFailed := errors.AsType[*conformance.Failure](err)
	if err != nil && !hasFailed {
		return err
	}

	if c.Bool("json") {
		errPrint = in.printJSON(map[string]any{
			"schema": results.Schema,
			"kind":   config.Plugin.Kind,
			"name":   config.Plugin.Name,
			"path":   config.Plugin.Path,
			"passed": !hasFailed,
			"checks": findings,
		})
	}

	if hasFailed {
		return failure.Errorf(failure.Other, "%s failed the check %q: %s",
			config.Plugin, failedCheck.Check, shortCause(failedCheck, config.Plugin))
	}

	return errPrint
}

// shortCause leaves out the plugin's name and the advice, which the findings have shown already.
func shortCause(failed *conformance.Failure, plugin host.Plugin) string {
	message := strings.TrimPrefix(failed.Err.Error(), plugin.String()+": ")
	cause, _, _ := strings.Cut(message, "; ")

	return cause
}

func (in *invocation) readCheck(c *cli.Context) (config conformance.Config, err error) {
	word, err := soleWord(c)
	if err != nil {
		return config, err
	}

	config.Plugin, err = in.locatePlugin(word)
	if err != nil {
		return config, err
	}

	config.Params, err = readPairs("--param", c.StringSlice("param"))
	if err != nil {
		return config, err
	}

	config.Timeout, err = read(c, "timeout", units.ParseSpan)
	if err != nil {
		return config, err
	}

	deviceKind, err := hardware.ParseKind(c.String("device"))
	if err != nil {
		return config, err
	}

	node, err := in.needNode()
	if err != nil {
		return config, err
	}

	config.Ranks, err = node.CountRanks(c.Context, c.String("nproc"), deviceKind, nil)
	if err != nil {
		return config, err
	}

	// A plugin of either kind is checked together with a built-in of the other.
	config.Workload, _ = in.catalog.Find(host.Workload, kernelstorm.Workload.Name)
	config.Interposer, _ = in.catalog.Find(host.Interposer, interposers.Optimized.Name)
	config.Scratch = node.Scratch
	config.Stderr = node.Stderr
	config.Device, err = node.Device(c.Context, deviceKind, nil)

	return config, err
}

// locatePlugin takes the word as a path if it has a slash or names a file here, and else as a name.
func (in *invocation) locatePlugin(word string) (host.Plugin, error) {
	info, err := os.Stat(word)
	isPath := strings.Contains(word, "/") || (err == nil && !info.IsDir())

	if !isPath {
		for _, kind := range []host.Kind{host.Workload, host.Interposer} {
			if plugin, found := in.catalog.Find(kind, word); found {
				return plugin, nil
			}
		}
	}

	plugin, err := host.At(word)
	if err != nil {
		return host.Plugin{}, err
	}

	return plugin, in.checkReachable(plugin.Kind, plugin.Name)
}
