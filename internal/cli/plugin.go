package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/internal/plugindev/conformance"
	"github.com/gorun/gorun/internal/plugindev/scaffold"
	"github.com/gorun/gorun/internal/version"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/interposers"
	"github.com/gorun/gorun/units"
	"github.com/gorun/gorun/workloads/kernelstorm"
)

const projectFlags = "Project"

func (in *invocation) pluginCommand() *cli.Command {
	return &cli.Command{
		Name: "plugin", Usage: "write and check workloads and interposers of your own",
		Subcommands: []*cli.Command{{
			Name: "new", Usage: "write a small working project into ./NAME", UsageText: "gorun plugin new NAME [flags]", Action: in.newPlugin,
			Flags: []cli.Flag{
				text(projectFlags, "kind", string(host.Workload), "`KIND` of plugin: workload or interposer"),
				text(projectFlags, "lang", scaffold.Go, "its `LANGUAGE`: go or python"),
				text(projectFlags, "sdk", "", "take the SDK from the checkout of gorun at `PATH` (default: this gorun's)"),
			},
		}, {
			Name: "check", Usage: "run the conformance suite on a plugin", UsageText: "gorun plugin check PATH [flags]", Action: in.checkPlugin,
			Description: "PATH is the plugin's executable; or give the name of a plugin that gorun finds.",
			Flags: []cli.Flag{
				text(jobFlags, "nproc", "2", "try `N` ranks", "n"),
				text(jobFlags, "device", hardware.Auto, "`KIND` of device: auto, cuda or cpu"),
				repeated(jobFlags, "param", "set a workload's parameter or an interposer's option, as `KEY=VALUE`"),
				text(jobFlags, "timeout", job.PluginTimeout.String(), "give the plugin `D` to start, and for each call"),
				toggle(outputFlags, "json", "print the findings as JSON"),
			},
		}},
	}
}

func (in *invocation) newPlugin(c *cli.Context) error {
	name, errName := soleWord(c)
	kind, errKind := oneOf("kind", c.String("kind"), string(host.Workload), string(host.Interposer))
	lang, errLang := oneOf("language", c.String("lang"), scaffold.Go, scaffold.Python)
	sdk, errSDK := chooseSDK(c)
	if err := cmp.Or(errName, errKind, errLang, errSDK); err != nil {
		return err
	}
	project := scaffold.Project{Name: name, Kind: host.Kind(kind), Lang: lang, SDK: sdk}
	if err := in.checkReachable(project.Kind, name); err != nil {
		return err
	}
	if err := project.Write(name); err != nil {
		return err
	}
	try := "gorun --nproc 2 " + name
	if project.Kind == host.Interposer {
		try = "gorun sweep " + kernelstorm.Workload.Name + " --interposer none," + name
	}
	_, err := fmt.Fprintf(in.stdout, "Wrote ./%s. Next:\n\n    cd %[1]s\n    make\n    gorun plugin check ./%s\n    GORUN_PLUGIN_PATH=. %s\n",
		name, project.Executable(), try)
	return err
}

func chooseSDK(c *cli.Context) (scaffold.SDK, error) {
	if c.IsSet("sdk") {
		return read(c, "sdk", scaffold.CheckoutAt)
	}
	executable, err := os.Executable()
	return scaffold.Matching(executable, version.String()), err
}

// checkReachable refuses a name that would never lead to the plugin.
func (in *invocation) checkReachable(kind host.Kind, name string) error {
	if found, _ := in.catalog.Find(kind, name); found.Builtin {
		return failure.Usagef("gorun has a %s of its own, which a plugin cannot shadow; choose another name", found)
	}
	if kind == host.Workload && (name == helpCommand || findCommand(in.commands(), name) != nil) {
		return failure.Usagef("%s is a command of gorun's, which a workload cannot shadow; choose another name", name)
	}
	return nil
}

func (in *invocation) locatePlugin(word string) (host.Plugin, error) {
	if info, err := os.Stat(word); !strings.Contains(word, "/") && (err != nil || info.IsDir()) {
		for _, kind := range []host.Kind{host.Workload, host.Interposer} {
			if plugin, found := in.catalog.Find(kind, word); found {
				return plugin, nil
			}
		}
	}
	plugin, err := host.At(word)
	if err != nil {
		return plugin, err
	}
	return plugin, in.checkReachable(plugin.Kind, plugin.Name)
}

func (in *invocation) readCheck(c *cli.Context) (config conformance.Config, err error) {
	word, err := soleWord(c)
	if err != nil {
		return config, err
	}
	var errs [4]error
	config.Plugin, errs[0] = in.locatePlugin(word)
	config.Params, errs[1] = readPairs("--param", c.StringSlice("param"))
	config.Timeout, errs[2] = read(c, "timeout", units.ParseSpan)
	var kind string
	kind, errs[3] = hardware.ParseKind(c.String("device"))
	if err := cmp.Or(errs[:]...); err != nil {
		return config, err
	}
	node, err := in.needNode()
	if err != nil {
		return config, err
	}
	if config.Ranks, err = node.CountRanks(c.Context, c.String("nproc"), kind, nil); err != nil {
		return config, err
	}
	config.Workload, _ = in.catalog.Find(host.Workload, kernelstorm.Workload.Name)
	config.Interposer, _ = in.catalog.Find(host.Interposer, interposers.Optimized.Name)
	config.Scratch, config.Stderr = node.Scratch, node.Stderr
	config.Device, err = node.Device(c.Context, kind, nil)
	return config, err
}

func (in *invocation) checkPlugin(c *cli.Context) error {
	config, err := in.readCheck(c)
	if err != nil {
		return err
	}
	var findings []conformance.Finding
	var errPrint error
	err = conformance.Check(c.Context, config, func(f conformance.Finding) {
		if findings = append(findings, f); !c.Bool("json") {
			line := fmt.Sprintf("%-4s  %-13s  %s", f.Verdict, f.Check, f.Detail)
			_, errPrint = io.WriteString(in.stdout, strings.TrimSpace(line)+"\n")
		}
	})
	check, failed := errors.AsType[*conformance.Failure](err)
	if err != nil && !failed {
		return err
	}
	if c.Bool("json") {
		errPrint = in.printJSON(map[string]any{
			"schema": results.Schema, "kind": config.Plugin.Kind, "name": config.Plugin.Name, "path": config.Plugin.Path,
			"passed": !failed, "checks": findings,
		})
	}
	if failed {
		cause, _, _ := strings.Cut(strings.TrimPrefix(check.Err.Error(), config.Plugin.String()+": "), "; ")
		return failure.Errorf(failure.Other, "%s failed the check %q: %s", config.Plugin, check.Check, cause)
	}
	return errPrint
}
