package cli

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/internal/exit"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
)

// runProgram launches argv. mayBeSlip says that its first word could have been meant as a command or a workload.
func (in *invocation) runProgram(c *cli.Context, argv []string, mayBeSlip bool) error {
	path, err := in.findProgram(argv[0], mayBeSlip)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return exit.Usagef("--json does not apply to a program, which owns standard output; time it with `gorun sweep`")
	}
	if name := firstSet(c, "duration", "steps", "case", "param", "out", "stall-timeout"); name != "" {
		return exit.Usagef("--%s applies to workloads, and %s is a program; time it with `gorun sweep`", name, argv[0])
	}
	spec := job.ProgramSpec{Path: path, Args: argv}
	if spec.Spec, err = readSpec(c); err != nil {
		return err
	}
	node, err := in.needNode()
	if err != nil {
		return err
	}
	if spec.Ranks, err = node.CountRanks(c.Context, c.String("nproc"), spec.Device, spec.Env); err != nil {
		return err
	}
	_, err = node.RunProgram(c.Context, spec, launcher.Files{Stdin: in.stdin, Stdout: in.stdout, Stderr: in.stderr})
	return err
}

func (in *invocation) findProgram(name string, mayBeSlip bool) (string, error) {
	path, err := exec.LookPath(name)
	if err == nil || errors.Is(err, exec.ErrDot) { // the user's PATH asks for the current directory
		return path, nil
	}
	info, errStat := os.Stat(name)
	switch {
	case errStat == nil && !info.IsDir() && !strings.Contains(name, "/"):
		return "", exit.Usagef("%s is not on the path; write ./%[1]s, or name its interpreter", name)
	case errStat == nil && !info.IsDir():
		return "", exit.Usagef("%s is not executable; run `chmod +x` on it, or name its interpreter", name)
	case mayBeSlip:
		known := in.catalog.Names(host.Workload)
		for _, command := range in.commands() {
			known = append(known, command.Name)
		}
		return "", exit.Usagef("%q is no command, workload or program; %s", name, exit.Suggest(name, known))
	case errStat == nil:
		return "", exit.Usagef("%s is a directory, not a program", name)
	case errors.Is(errStat, fs.ErrNotExist):
		return "", exit.Usagef("program %q not found; check its name and $PATH", name)
	}
	return "", exit.Usagef("program %q: %w", name, errStat)
}
