package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/cluster"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
)

const runProgramFlags = "Running a program"

func programOnlyFlags() []cli.Flag {
	return []cli.Flag{
		fromPET(&cli.BoolFlag{Category: runProgramFlags, Name: "module", Aliases: []string{"m"}, Usage: "the program is a Python module", DisableDefaultText: true}),
		fromPET(toggle(runProgramFlags, "no-python", "run the program itself, even if its name ends in .py")),
		fromPET(toggle(runProgramFlags, "run-path", "the program is a Python script, whatever its name")),
		fromPET(text(runProgramFlags, "log-dir", "", "also keep each rank's output in files under `DIR`")),
		fromPET(text(runProgramFlags, "redirects", "", "`STREAMS` to send only to files: 1 stdout, 2 stderr, 3 both; or by local rank, as 0:1,1:2", "r")),
		fromPET(text(runProgramFlags, "tee", "", "`STREAMS` to send to files and, tagged as torchrun does, to the console", "t")),
		fromPET(text(runProgramFlags, "local-ranks-filter", "", "show only these local `RANKS` on the console")),
		toggle(runProgramFlags, "tag-output", "begin each line with [HOST:RANK]"),
		toggle(runProgramFlags, "dry-run", "print each rank's command as shell"),
	}
}

// runProgram launches argv. mayBeSlip says that its first word could have been meant as a command or a workload.
func (in *invocation) runProgram(c *cli.Context, argv []string, mayBeSlip bool) error {
	spec, python, err := in.readProgram(c, argv, mayBeSlip)
	if err != nil {
		return err
	}
	launch, err := in.readLaunch(c)
	if err != nil {
		return err
	}
	node, err := in.needNode()
	if err != nil {
		return err
	}
	if err := in.placeRanks(c, &spec.Request); err != nil {
		return err
	}
	if c.Bool("dry-run") {
		return in.showProgram(c.Context, spec, launch)
	}
	if spec.Output, err = in.readOutput(c); err != nil {
		return err
	}
	agreeOn(launch, spec.Request)
	launch.Terms["the program"] = filepath.Base(argv[0]) // arguments often differ by node, on purpose
	err = node.Attempt(c.Context, launch, spec.Request, func(ctx context.Context, placement job.Placement) error {
		spec.Placement = placement
		_, err := node.RunProgram(ctx, spec, launcher.Files{Stdin: in.stdin, Stdout: in.stdout, Stderr: in.stderr})
		return err
	})
	if err != nil && python != "" && strings.Contains(err.Error(), "exited with status") {
		return fmt.Errorf("%w\n  Python was %s", err, python)
	}
	return err
}

func (in *invocation) readProgram(c *cli.Context, argv []string, mayBeSlip bool) (spec job.ProgramRequest, python string, err error) {
	isScript := c.Bool("run-path") || (strings.HasSuffix(argv[0], ".py") && !c.Bool("no-python"))
	switch {
	case c.Bool("module") && c.Bool("no-python"):
		return spec, "", failure.Usagef("-m runs Python, and --no-python forbids it; give one")
	case c.Bool("module") || isScript:
		option := []string{"-u", "-m"}
		if !c.Bool("module") {
			if _, err := os.Stat(argv[0]); err != nil {
				return spec, "", failure.Usagef("%w; check the script's path", err)
			}
			option = option[:1]
		}
		spec.Path, python, err = findPython()
		spec.Args = slices.Concat([]string{spec.Path}, option, argv)
	default:
		spec.Args = argv
		spec.Path, err = in.findProgram(argv[0], mayBeSlip)
	}
	if err != nil {
		return spec, "", err
	}
	if c.Bool("json") {
		return spec, "", failure.Usagef("--json does not apply to a program, which owns standard output; time it with `gorun sweep`")
	}
	if name := firstSet(c, "duration", "steps", "case", "param", "out", "trace", "trace-steps", "trace-events", "straggle", "peak-tflops"); name != "" {
		return spec, "", failure.Usagef("--%s applies to workloads, and %s is a program; time it with `gorun sweep`", name, argv[0])
	}
	spec.Request, err = readRequest(c)
	return spec, python, err
}

// findPython returns the interpreter, and words that say which it is and why.
func findPython() (path, description string, err error) {
	candidates, source := []string{"python3", "python"}, "the path"
	for _, variable := range []string{"CONDA_PREFIX", "VIRTUAL_ENV", "PYTHON_EXEC"} { // the last one set wins
		if value := os.Getenv(variable); value != "" && variable == "PYTHON_EXEC" {
			candidates, source = []string{value}, variable
		} else if value != "" {
			candidates, source = []string{filepath.Join(value, "bin", "python")}, variable
		}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, fmt.Sprintf("%s, from %s", path, source), nil
		}
	}
	return "", "", failure.Usagef("no Python at %s (from %s); activate an environment, or set PYTHON_EXEC", candidates[0], source)
}

// showProgram takes every node to have as many ranks as this one.
func (in *invocation) showProgram(ctx context.Context, spec job.ProgramRequest, launch job.Launch) error {
	if nodes, index := launch.Place.MaxNodes, max(0, launch.Place.NodeRank); nodes > 1 {
		host := launch.Place.Endpoint[:strings.LastIndexByte(launch.Place.Endpoint, ':')]
		spec.Placement.World = launcher.World{
			Size: nodes * spec.Ranks, LocalSize: spec.Ranks, FirstRank: index * spec.Ranks, Node: index, Nodes: nodes,
			MasterAddr: strings.Trim(host, "[]"), MasterPort: cmp.Or(launch.MasterPort, cluster.StaticPort), RunID: launch.RunID, Role: launch.Role,
		}
	}
	spec.MPS = false // a dry run starts no daemon
	lines, err := in.node.ShowProgram(ctx, spec)
	if err == nil {
		_, err = fmt.Fprintln(in.stdout, strings.Join(lines, "\n"))
	}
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
		return "", failure.Usagef("%s is not on the path; write ./%[1]s, or name its interpreter", name)
	case errStat == nil && !info.IsDir():
		return "", failure.Usagef("%s is not executable; run `chmod +x` on it, or name its interpreter", name)
	case mayBeSlip:
		known := in.catalog.Names(host.Workload)
		for _, command := range in.commands() {
			known = append(known, command.Name)
		}
		return "", failure.Usagef("%q is no command, workload or program; %s", name, failure.Suggest(name, known))
	case errStat == nil:
		return "", failure.Usagef("%s is a directory, not a program", name)
	case errors.Is(errStat, fs.ErrNotExist):
		return "", failure.Usagef("program %q not found; check its name and $PATH", name)
	}
	return "", failure.Usagef("program %q: %w", name, errStat)
}
