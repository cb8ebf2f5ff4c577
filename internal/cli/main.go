// Package cli is gorun's command line. Nothing below it parses flags or chooses the exit status.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/version"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
)

// invocation is one run of the command.
type invocation struct {
	stdin, stdout, stderr *os.File
	console               *console
	catalog               host.Catalog
	log                   hclog.Logger
	logJSON               bool
	node                  *job.Node // made on first use
}

// Main runs gorun and returns its exit status.
func Main(args []string, stdin, stdout, stderr *os.File) int {
	if launcher.SuperviseIfAsked() {
		return 0
	}
	in := &invocation{stdin: stdin, stdout: stdout, stderr: stderr, console: newConsole(stderr)}
	handled, err := runInternal(args)
	if !handled {
		err = in.run(args)
	}
	return in.report(err)
}

func (in *invocation) run(args []string) (err error) {
	ctx, stop := job.WithInterrupts(context.Background())
	defer stop()
	if in.catalog, err = catalog(); err != nil {
		return err
	}
	in.log = hclog.New(&hclog.LoggerOptions{Name: "gorun", Level: hclog.Warn, Output: in.console, DisableTime: true})
	defer func() {
		if in.node != nil {
			if errClose := in.node.Close(); errClose != nil {
				in.log.Warn("cleaning up", "error", errClose)
			}
		}
	}()
	return in.dispatch(ctx, args)
}

// report prints an error, and returns the status for it.
func (in *invocation) report(err error) int {
	in.console.hideProgress()
	switch {
	case err == nil:
	case job.IsClosedPipe(err):
		return job.ClosedPipeStatus // in silence, like any program in a pipeline
	case in.logJSON:
		in.log.Error(err.Error(), "exit_status", failure.Status(err))
	default:
		fmt.Fprintf(in.console, "gorun: %v\n", err)
	}
	return failure.Status(err)
}

// say tells the user how things are going, on standard error.
func (in *invocation) say(format string, args ...any) {
	if in.logJSON {
		in.log.Log(max(in.log.GetLevel(), hclog.Info), fmt.Sprintf(format, args...))
	} else if in.log.GetLevel() <= hclog.Warn {
		fmt.Fprintf(in.console, "gorun: "+format+"\n", args...)
	}
}

func (in *invocation) needNode() (node *job.Node, err error) {
	if in.node == nil {
		if node, err = job.NewNode(in.catalog, in.log, in.console, func(text string) { in.say("%s", text) }); err != nil {
			return nil, err
		}
		in.node = node
	}
	return in.node, nil
}

func (in *invocation) commands() []*cli.Command {
	return []*cli.Command{
		in.listCommand(), in.doctorCommand(), in.sweepCommand(), in.isolateCommand(), in.huntCommand(),
		in.reportCommand(), in.compareCommand(), in.traceCommand(), in.fitCommand(), in.pluginCommand(),
	}
}

func findCommand(commands []*cli.Command, name string) *cli.Command {
	if at := slices.IndexFunc(commands, func(c *cli.Command) bool { return c.Name == name }); at >= 0 {
		return commands[at]
	}
	return nil
}

// isOwnWord reports whether the word is a command or a workload.
func (in *invocation) isOwnWord(word string) bool {
	_, isWorkload := in.catalog.Find(host.Workload, word)
	return isWorkload || findCommand(in.commands(), word) != nil
}

// dispatch decides what the first word is. urfave/cli cannot: it has no flags that go on either side
// of a command, and it would read a program's arguments as its own.
func (in *invocation) dispatch(ctx context.Context, args []string) error {
	if len(args) > 0 && args[0] == completeCommand {
		return in.complete(ctx, args[1:])
	}
	flags, rest, forced, err := splitAtWord(args, runFlags())
	if err != nil {
		return err
	}
	if len(rest) == 0 {
		return in.parse(ctx, flags, func(*cli.Context) error {
			return failure.Usagef("nothing to run; name a workload (%s) or a program, or see `gorun --help`",
				strings.Join(in.catalog.Names(host.Workload), ", "))
		})
	}
	word := rest[0]
	isWord := !forced && !strings.Contains(word, "/") && !slices.Contains(flags, "--module")
	if isWord && word == helpCommand {
		return in.help(ctx, rest[1:])
	}
	if command := findCommand(in.commands(), word); isWord && command != nil {
		return in.runCommand(ctx, command, slices.Concat(flags, rest[1:]))
	}
	if _, isWorkload := in.catalog.Find(host.Workload, word); isWord && isWorkload {
		return in.runWorkload(ctx, word, flags, rest[1:])
	}
	if isWord {
		if err := in.catalog.PassedOver(host.Workload, word); err != nil && !isProgram(word) {
			return err
		}
	}
	return in.parse(ctx, flags, func(c *cli.Context) error { return in.runProgram(c, rest, isWord) })
}

func isProgram(word string) bool {
	_, errPath := exec.LookPath(word)
	info, err := os.Stat(word)
	return errPath == nil || (err == nil && !info.IsDir())
}

// parse reads the flags of a run, and calls action unless they ask for help or the version.
func (in *invocation) parse(ctx context.Context, flags []string, action cli.ActionFunc) error {
	app := in.newApp(runFlags(), action)
	app.Usage, app.UsageText, app.Description = summary, synopsis, overview
	app.Version, app.HideVersion, app.Commands = version.String(), false, in.commands()
	return app.RunContext(ctx, append([]string{"gorun"}, flags...))
}

// runCommand lets a command's flags stand anywhere before a "--".
func (in *invocation) runCommand(ctx context.Context, command *cli.Command, args []string) (err error) {
	if len(command.Subcommands) > 0 {
		if command, args, err = in.chooseSubcommand(command, args); command == nil {
			return err
		}
	}
	flags := slices.Concat(command.Flags, logFlags())
	ordered, err := flagsFirst(args, flags)
	if err != nil {
		return fmt.Errorf("%s: %w", command.Name, err)
	}
	app := in.newApp(flags, command.Action)
	app.Name, app.Usage, app.UsageText, app.Description = "gorun "+command.Name, command.Usage, command.UsageText, command.Description
	return app.RunContext(ctx, append([]string{app.Name}, ordered...))
}

func (in *invocation) newApp(flags []cli.Flag, action cli.ActionFunc) *cli.App {
	return &cli.App{
		Name: "gorun", Flags: flags, Action: action, Before: in.configureLog,
		Writer: in.stdout, ErrWriter: io.Discard, HideHelpCommand: true, HideVersion: true, DisableSliceFlagSeparator: true,
		OnUsageError:   func(_ *cli.Context, err error, _ bool) error { return failure.Usagef("%w; see --help", err) },
		ExitErrHandler: func(*cli.Context, error) {},
	}
}

func (in *invocation) configureLog(c *cli.Context) error {
	level := hclog.LevelFromString(c.String("log-level"))
	if level == hclog.NoLevel {
		return failure.Unknown("log level", c.String("log-level"), []string{"trace", "debug", "info", "warn", "error", "off"})
	}
	in.logJSON = c.Bool("log-json")
	in.log = hclog.New(&hclog.LoggerOptions{
		Name: "gorun", Level: level, Output: in.console, JSONFormat: in.logJSON, DisableTime: !in.logJSON && level > hclog.Debug,
	})
	if in.node != nil {
		in.node.Log = in.log
	}
	return nil
}

func (in *invocation) warn(warnings []string) {
	for _, warning := range warnings {
		in.log.Warn(warning)
	}
}
