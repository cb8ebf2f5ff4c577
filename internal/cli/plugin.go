package cli

import (
	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/plugins/host"
)

func (in *invocation) pluginCommand() *cli.Command {
	return &cli.Command{
		Name:        "plugin",
		Usage:       "write and check workloads and interposers of your own",
		Subcommands: []*cli.Command{in.pluginNewCommand(), in.pluginCheckCommand()},
	}
}

// checkReachable refuses a plugin's name if dispatch would take it for something of gorun's own.
func (in *invocation) checkReachable(kind host.Kind, name string) error {
	if found, _ := in.catalog.Find(kind, name); found.Builtin {
		return failure.Usagef("gorun has a %s of its own, which a plugin cannot shadow; choose another name", found)
	}

	isCommand := name == helpCommand || findCommand(in.commands(), name) != nil
	if kind == host.Workload && isCommand {
		return failure.Usagef("%s is a command of gorun's, which a workload cannot shadow; choose another name", name)
	}

	return nil
}
