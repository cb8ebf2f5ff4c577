package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/internal/version"
	"github.com/gorun/gorun/plugins/host"
)

// commands lists gorun's commands, in the order of its help.
func (in *invocation) commands() []*cli.Command {
	return []*cli.Command{
		in.listCommand(),
		in.doctorCommand(),
		in.gpuCommand(),
		in.stacksCommand(),
		in.sweepCommand(),
		in.isolateCommand(),
		in.huntCommand(),
		in.reportCommand(),
		in.compareCommand(),
		in.traceCommand(),
		in.fitCommand(),
		in.predictCommand(),
		in.pluginCommand(),
	}
}

// firstArgumentCommands count only as the very first argument. After a flag, such a word is a
// user's workload or program, as in `gorun --nproc 2 predict`.
var firstArgumentCommands = []string{"gpu", "stacks", predictName}

// findCommand returns the command of that name, or nil.
func findCommand(commands []*cli.Command, name string) *cli.Command {
	for _, command := range commands {
		if command.Name == name {
			return command
		}
	}

	return nil
}

func (in *invocation) isWorkload(word string) bool {
	_, found := in.catalog.Find(host.Workload, word)

	return found
}

func (in *invocation) isCommandOrWorkload(word string) bool {
	return in.isWorkload(word) || findCommand(in.commands(), word) != nil
}

// isProgram reports whether the word names a file, here or on the path.
func isProgram(word string) bool {
	if _, err := exec.LookPath(word); err == nil {
		return true
	}

	info, err := os.Stat(word)

	return err == nil && !info.IsDir()
}

// dispatch finds the first word that is not a flag, and runs it as a command, else as a workload,
// else as a program. urfave/cli cannot do this: it allows no flags on both sides of a command, and
// it would read a program's arguments as its own.
func (in *invocation) dispatch(ctx context.Context, args []string) error {
	if len(args) > 0 && args[0] == completeCommand {
		return in.complete(ctx, args[1:])
	}

	if len(args) > 0 && args[0] == predictName {
		return in.runPredict(ctx, args[1:])
	}

	flags, rest, afterDashes, err := splitAtWord(args, runFlags())
	if err != nil {
		return err
	}

	if len(rest) == 0 {
		return in.parse(ctx, flags, in.nothingToRun)
	}

	word := rest[0]

	mustBeProgram := afterDashes || strings.Contains(word, "/") || slices.Contains(flags, "--module")
	if mustBeProgram {
		return in.parse(ctx, flags, in.programAction(rest, afterDashes, false))
	}

	if word == helpCommand {
		return in.help(ctx, rest[1:])
	}

	isInPlace := len(flags) == 0 || !slices.Contains(firstArgumentCommands, word)
	if command := findCommand(in.commands(), word); command != nil && isInPlace {
		return in.runCommand(ctx, command, slices.Concat(flags, rest[1:]))
	}

	if in.isWorkload(word) {
		return in.runWorkload(ctx, word, flags, rest[1:])
	}

	// A plugin of this name may have been skipped, and the reason is then more use than "not found".
	if err := in.catalog.PassedOver(host.Workload, word); err != nil && !isProgram(word) {
		return err
	}

	return in.parse(ctx, flags, in.programAction(rest, false, true))
}

// programAction returns the action that runs a program's command line. After a "--", a colon is only an argument.
func (in *invocation) programAction(argv []string, afterDashes, maybeTypo bool) cli.ActionFunc {
	return func(c *cli.Context) error {
		parts := []commandPart{firstPart(c, argv)}

		if !afterDashes {
			var err error

			parts, err = in.splitAtColons(parts[0])
			if err != nil {
				return err
			}
		}

		if err := addJobEnv(c, parts); err != nil {
			return err
		}

		return in.runProgram(c, parts, maybeTypo)
	}
}

func (in *invocation) nothingToRun(*cli.Context) error {
	return failure.Usagef("nothing to run; name a workload (%s) or a program, or see `gorun --help`",
		strings.Join(in.catalog.Names(host.Workload), ", "))
}

// parse reads the flags of a workload's or program's run. It calls action unless they ask for help
// or the version.
func (in *invocation) parse(ctx context.Context, flags []string, action cli.ActionFunc) error {
	in.flags = flags

	app := in.newApp("gorun", runFlags(), action)
	app.Usage = summary
	app.UsageText = synopsis
	app.Description = overview
	app.Version = version.String()
	app.HideVersion = false

	asksForHelp := func(flag string) bool { return strings.HasPrefix(flag, "--help") }
	if slices.ContainsFunc(flags, asksForHelp) {
		app.Commands = in.commands()
	} else {
		app.Flags = forParsingOnly(app.Flags)
	}

	return app.RunContext(ctx, append([]string{app.Name}, flags...))
}

// runCommand runs one of gorun's commands, whose flags may stand anywhere before a "--".
func (in *invocation) runCommand(ctx context.Context, command *cli.Command, args []string) error {
	in.files.Standby.Close() // it suits only a program

	if len(command.Subcommands) > 0 {
		return in.runSubcommand(ctx, command, args)
	}

	flags := slices.Concat(command.Flags, logFlags())

	ordered, err := flagsFirst(args, flags)
	if err != nil {
		return fmt.Errorf("%s: %w", command.Name, err)
	}

	app := in.newApp("gorun "+command.Name, flags, command.Action)
	app.Usage = command.Usage
	app.UsageText = command.UsageText
	app.Description = command.Description

	return app.RunContext(ctx, append([]string{app.Name}, ordered...))
}

// runSubcommand runs the subcommand that the first word names, such as the "new" of `gorun plugin new`.
func (in *invocation) runSubcommand(ctx context.Context, parent *cli.Command, args []string) error {
	var names []string

	known := logFlags()

	for _, subcommand := range parent.Subcommands {
		names = append(names, subcommand.Name)
		known = append(known, subcommand.Flags...)
	}

	flags, rest, _, err := splitAtWord(args, known)
	if err != nil {
		return fmt.Errorf("%s: %w", parent.Name, err)
	}

	switch {
	case len(rest) == 0 && slices.Contains(flags, "--help"):
		return in.print(subcommandHelp(parent))
	case len(rest) == 0:
		return failure.Usagef("%s needs one of %s; see `gorun %[1]s --help`", parent.Name, strings.Join(names, ", "))
	case !slices.Contains(names, rest[0]):
		return suggest.Unknown(parent.Name+" command", rest[0], names)
	}

	chosen := *findCommand(parent.Subcommands, rest[0])
	chosen.Name = parent.Name + " " + chosen.Name

	return in.runCommand(ctx, &chosen, slices.Concat(flags, rest[1:]))
}

// newApp returns a parser that leaves printing errors, and exiting, to [Main].
func (in *invocation) newApp(name string, flags []cli.Flag, action cli.ActionFunc) *cli.App {
	return &cli.App{
		Name:                      name,
		Flags:                     flags,
		Before:                    in.configureLog,
		Action:                    action,
		Writer:                    in.stdout,
		ErrWriter:                 io.Discard,
		HideHelpCommand:           true,
		HideVersion:               true,
		DisableSliceFlagSeparator: true,
		ExitErrHandler:            func(*cli.Context, error) {},
		OnUsageError: func(_ *cli.Context, err error, _ bool) error {
			return failure.Usagef("%w; see --help", err)
		},
	}
}
