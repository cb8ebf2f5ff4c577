package cli

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/internal/plugindev/scaffold"
	"github.com/gorun/gorun/internal/version"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/workloads/kernelstorm"
)

// nextSteps takes the project's name, its executable, and a command that tries it.
const nextSteps = `Wrote ./%[1]s. Next:

    cd %[1]s
    make
    gorun plugin check ./%[2]s
    GORUN_PLUGIN_PATH=. %[3]s
`

func (in *invocation) pluginNewCommand() *cli.Command {
	const project = "Project"

	return &cli.Command{
		Name:      "new",
		Usage:     "write a small working project into ./NAME",
		UsageText: "gorun plugin new NAME [flags]",
		Action:    in.newPlugin,
		Flags: []cli.Flag{
			text(project, "kind", string(host.Workload), "`KIND` of plugin: workload or interposer"),
			text(project, "lang", scaffold.Go, "`LANGUAGE` to write it in: go or python"),
			text(project, "sdk", "", "take the SDK from the checkout of gorun at `PATH` (default: this gorun's)"),
		},
	}
}

func (in *invocation) newPlugin(c *cli.Context) error {
	project, err := readProject(c)
	if err != nil {
		return err
	}

	if err := in.checkReachable(project.Kind, project.Name); err != nil {
		return err
	}

	if err := project.Write(project.Name); err != nil {
		return err
	}

	try := "gorun --nproc 2 " + project.Name
	if project.Kind == host.Interposer {
		try = "gorun sweep " + kernelstorm.Workload.Name + " --interposer none," + project.Name
	}

	return in.print(fmt.Sprintf(nextSteps, project.Name, project.Executable(), try))
}

func readProject(c *cli.Context) (scaffold.Project, error) {
	name, err := soleWord(c)
	if err != nil {
		return scaffold.Project{}, err
	}

	kind, err := oneOf("kind", c.String("kind"), string(host.Workload), string(host.Interposer))
	if err != nil {
		return scaffold.Project{}, err
	}

	language, err := oneOf("language", c.String("lang"), scaffold.Go, scaffold.Python)
	if err != nil {
		return scaffold.Project{}, err
	}

	sdk, err := readSDK(c)

	return scaffold.Project{Name: name, Kind: host.Kind(kind), Lang: language, SDK: sdk}, err
}

func readSDK(c *cli.Context) (scaffold.SDK, error) {
	if c.IsSet("sdk") {
		return read(c, "sdk", scaffold.CheckoutAt)
	}

	executable, err := os.Executable()

	return scaffold.Matching(executable, version.String()), err
}
