package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/plugins/host"
)

const runProgramFlags = "Running a program"

// workloadOnlyFlags say how to measure, which only a workload can be.
var workloadOnlyFlags = []string{
	"duration", "steps", "case", "param", "out", "trace-events", "straggle", "peak-tflops",
}

func programOnlyFlags() []cli.Flag {
	return append(rankOutputFlags(),
		fromPET(toggle(runProgramFlags, "module", "the program is a Python module", "m")),
		fromPET(toggle(runProgramFlags, "no-python", "run the program itself, even if its name ends in .py")),
		fromPET(toggle(runProgramFlags, "run-path", "the program is a Python script, whatever its name")),
		fromPET(toggle(runProgramFlags, "virtual-local-rank",
			"show each rank only its own GPU, and give it LOCAL_RANK=0")),
		text(runProgramFlags, "wdir", "", "start the ranks in `DIR`", "wd"),
		text(runProgramFlags, "stdin", "",
			"give standard input to this `RANK`, to all or to none (default: a terminal to all, else rank 0)"),
		text(runProgramFlags, "trace-start", "",
			"start a program's --trace after this many `STEPS`, or a time such as 30s (default: 2)"),
		text(runProgramFlags, "trace-duration", "", "trace a program for `DURATION`, in place of --trace-steps"),
		toggle(runProgramFlags, "dry-run", "print each rank's command as shell"),
	)
}

// runProgram launches the parts of a command line. maybeTypo says that its first word could have been meant as a
// command or a workload.
func (in *invocation) runProgram(c *cli.Context, parts []commandPart, maybeTypo bool) error {
	if in.startsHosts(c) {
		in.files.Standby.Close() // each host has its own

		return in.runOnHosts(c, parts, func() error { return in.runProgram(c, parts, maybeTypo) })
	}

	program, err := in.readProgram(c, parts)
	if maybeTypo && errors.Is(err, job.ErrNoProgram) && len(parts) == 1 {
		return in.unknownWord(parts[0].argv[0])
	}

	if err != nil {
		return err
	}

	launch, err := in.readLaunch(c)
	if err != nil {
		return err
	}

	if err := in.readMpiexecTimeout(c, &launch); err != nil {
		return err
	}

	if err := in.settleRanks(c, launch.Place, parts); err != nil {
		return err
	}

	node, err := in.needNode()
	if err != nil {
		return err
	}

	if err := in.placeRanks(c, &program.Request); err != nil {
		return err
	}

	program.Trace, err = readTraceWindow(c)
	if err != nil {
		return err
	}

	if c.Bool("dry-run") {
		lines, err := node.ShowProgram(c.Context, launch, program)
		if err != nil {
			return err
		}

		_, err = fmt.Fprintln(in.stdout, strings.Join(lines, "\n"))

		return err
	}

	program.Output, err = readOutput(c)
	if err != nil {
		return err
	}

	return node.LaunchProgram(c.Context, launch, program, in.files)
}

func (in *invocation) readProgram(c *cli.Context, parts []commandPart) (job.ProgramRequest, error) {
	program, err := in.resolveParts(c, parts)
	if err != nil {
		return program, err
	}

	if c.Bool("json") {
		return program, failure.Usagef(
			"--json does not apply to a program, which owns standard output; time it with `gorun sweep`")
	}

	if name := firstSet(c, workloadOnlyFlags...); name != "" {
		return program, failure.Usagef("--%s applies to workloads, and %s is a program; time it with `gorun sweep`",
			name, program.Name)
	}

	program.VirtualLocalRank = c.Bool("virtual-local-rank")
	program.SignalsToHandle = c.String("signals-to-handle")

	exported := program.Env

	program.Request, err = readRequest(c)
	program.Env = append(program.Env, exported...)

	readInto(c, "stdin", job.ParseStdin, &program.Stdin, &err)

	return program, err
}

// unknownWord returns the error for a first word that gorun cannot run, with the nearest that it can.
func (in *invocation) unknownWord(word string) error {
	known := in.catalog.Names(host.Workload)
	for _, command := range in.commands() {
		known = append(known, command.Name)
	}

	return failure.Usagef("%q is no command, workload or program; %s", word, suggest.Hint(word, known))
}
