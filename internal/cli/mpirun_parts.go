package cli

// This file reads mpirun's command line for several programs in one job: -n 1 A : -n 2 B.

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
)

const partSeparator = ":"

// commandPart is one program of a command line, with the flags that apply to it alone.
type commandPart struct {
	argv    []string
	ranks   int // 0 if -n does not give a number
	dir     string
	exports []string // as -x takes them
	// jobEnv holds the KEY=VALUE of each -genv, --env and --mca after its colon. Those are for every program.
	jobEnv []string
}

// firstPart returns the part whose flags stand among gorun's own.
func firstPart(c *cli.Context, argv []string) commandPart {
	ranks, _ := parseRankCount(c.String("np")) // only several programs need a number

	return commandPart{argv: argv, ranks: ranks, dir: c.String("wdir"), exports: c.StringSlice("export")}
}

// splitAtColons cuts a part's arguments wherever another program begins.
func (in *invocation) splitAtColons(part commandPart) ([]commandPart, error) {
	var parts []commandPart

	for i := 1; i < len(part.argv)-1; i++ {
		following := part.argv[i+1:]

		switch {
		case part.argv[i] != partSeparator:
		case beginsPart(following):
			next, err := readPart(following)
			if err != nil {
				return nil, err
			}

			part.argv = part.argv[:i]
			parts = append(parts, part)
			part = next
			i = 0
		case hasRanksAmongFlags(following):
			in.log.Warn(fmt.Sprintf("`: %s ...` is passed to %s as arguments; to start another program, put -n N "+
				"right after the colon, and otherwise put -- before %[2]s", following[0], part.argv[0]))
		case isExecutablePath(following[0]):
			in.log.Warn(fmt.Sprintf("`: %s` is passed to %s as arguments; to run it as a program, write `: -n 1 %[1]s`",
				following[0], part.argv[0]))
		}
	}

	parts = append(parts, part)

	if len(parts) > 1 && parts[0].ranks == 0 {
		return nil, failure.Usagef("each of several programs needs its number of ranks; put -n N before %s",
			parts[0].argv[0])
	}

	return parts, nil
}

// isExecutablePath reports whether the word names a program by its path, as an MPI program usually is named.
func isExecutablePath(word string) bool {
	_, err := job.FindProgram(word)

	return err == nil && strings.Contains(word, "/")
}

// beginsPart reports whether the arguments after a colon begin with -n or -np, and a number. Any other colon is a
// program's own, as in `sort -t : -n file`.
func beginsPart(args []string) bool {
	return len(args) > 1 && (args[0] == "-n" || args[0] == "-np") && isDigits(args[1])
}

// hasRanksAmongFlags reports whether mpirun would find a number of ranks in the flags that begin args.
func hasRanksAmongFlags(args []string) bool {
	for len(args) > 0 && isFlag(args[0]) {
		taken, rest, err := takeFlag(args, runFlags())
		if err != nil {
			return false
		}

		if count, isRanks := strings.CutPrefix(strings.Join(taken, "="), "--np="); isRanks {
			return isDigits(count)
		}

		args = rest
	}

	return false
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// readPart reads the flags after a colon. All that follows them is the part's argv, later parts included.
func readPart(args []string) (commandPart, error) {
	flags, argv, _, err := splitAtWord(respellMPICHEnv(args), runFlags())
	if err != nil {
		return commandPart{}, err
	}

	if len(argv) == 0 || argv[0] == partSeparator {
		return commandPart{}, failure.Usagef("no program follows `: %s`; name one, or put -- before the first "+
			"program to make the colon its argument", strings.Join(flags, " "))
	}

	part := commandPart{argv: argv}

	for len(flags) > 0 {
		name, value, hasValue := strings.Cut(flags[0], "=")
		flags = flags[1:]

		if !slices.Contains([]string{"--np", "--wdir", "--export", "--env"}, name) {
			return commandPart{}, failure.Usagef(
				"%s applies to the whole job; put it before the first program, not after a colon", name)
		}

		if !hasValue {
			value = flags[0]
			flags = flags[1:]
		}

		if err := part.set(name, value); err != nil {
			return commandPart{}, failure.Usagef("%s of %s: %w", name, argv[0], err)
		}
	}

	return part, nil
}

// respellMPICHEnv rewrites `-env KEY=VALUE` as -x, in the flags that begin args. After a colon it is MPICH's, and for
// one program. Before the first program it has always been gorun's own --env.
func respellMPICHEnv(args []string) []string {
	args = slices.Clone(args)

	for rest := args; len(rest) > 1 && isFlag(rest[0]); {
		if rest[0] == "-env" && strings.Contains(rest[1], "=") {
			rest[0] = "-x"
		}

		_, rest, _ = takeFlag(rest, runFlags()) // a mistake ends the loop, and the caller reports it
	}

	return args
}

func (p *commandPart) set(flag, value string) (err error) {
	switch flag {
	case "--np":
		p.ranks, err = parseRankCount(value)
	case "--wdir":
		p.dir = value
	case "--env":
		p.jobEnv = append(p.jobEnv, value)
	default:
		p.exports = append(p.exports, value)
	}

	return err
}

// addJobEnv adds the variables that stand after a colon, and are for every program, to --env.
func addJobEnv(c *cli.Context, parts []commandPart) error {
	for _, part := range parts {
		for _, variable := range part.jobEnv {
			if err := c.Set("env", variable); err != nil {
				return err
			}
		}
	}

	return nil
}

// resolveParts finds each part's program. It returns a request with only the commands filled in, and with the
// variables of -x in Env if there is just one.
func (in *invocation) resolveParts(c *cli.Context, parts []commandPart) (job.ProgramRequest, error) {
	python := job.PythonFlags{Module: c.Bool("module"), RunPath: c.Bool("run-path"), NoPython: c.Bool("no-python")}

	var first job.ProgramRequest

	for i, part := range parts {
		program, err := job.ResolveCommandIn(part.dir, part.argv, python)
		if err != nil {
			return program, err
		}

		env, err := in.exportedEnv(part.exports)
		if err != nil {
			return program, err
		}

		if len(parts) == 1 {
			program.Env = env

			return program, nil
		}

		if i == 0 {
			first = program
		}

		first.Parts = append(first.Parts,
			job.Part{Ranks: part.ranks, Path: program.Path, Args: program.Args, Dir: program.Dir, Env: env})
	}

	return first, nil
}
