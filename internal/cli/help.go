package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
)

const (
	helpCommand = "help"

	// The topics of `gorun help`, besides the commands and workloads.
	manTopic        = "man"
	completionTopic = "completion"
)

const summary = "start the ranks of a GPU job, and measure what an interposer costs"

const synopsis = `gorun [flags] WORKLOAD [flags] [--PARAM VALUE ...]
gorun [flags] [--] PROGRAM [ARG ...]
gorun COMMAND [flags]`

const overview = "Launch a script as torchrun does: gorun --nproc-per-node 8 train.py\n" +
	"Measure a workload under an interposer: gorun --nproc 8 combined --interposer optimized\n" +
	"`gorun list` shows the workloads and interposers.\n" +
	"`gorun help man` prints the man page, and `gorun help completion bash|zsh|fish` a completion script."

// help answers `gorun help [TOPIC]`. An unknown topic gets the main help: it never runs a program.
func (in *invocation) help(ctx context.Context, words []string) error {
	switch {
	case slices.Equal(words, []string{manTopic}):
		return in.print(manPage(in.commands()))
	case len(words) > 0 && words[0] == completionTopic:
		return in.printCompletionScript(words[1:])
	default:
		return in.dispatch(ctx, append(in.helpSubject(words), "--help"))
	}
}

// helpSubject returns the leading words that name a workload, a command, or a command and its subcommand.
func (in *invocation) helpSubject(words []string) []string {
	if len(words) == 0 || words[0] == helpCommand || !in.isCommandOrWorkload(words[0]) {
		return nil
	}

	command := findCommand(in.commands(), words[0])
	if command != nil && len(command.Subcommands) > 0 && len(words) > 1 {
		return []string{words[0], words[1]}
	}

	return []string{words[0]}
}

func (in *invocation) printCompletionScript(words []string) error {
	if len(words) != 1 {
		return failure.Usagef("name one shell: gorun help completion %s", strings.Join(shells, "|"))
	}

	shell, err := oneOf("shell", words[0], shells...)
	if err != nil {
		return err
	}

	script, err := completionScripts.ReadFile("completion/gorun." + shell)
	if err != nil {
		return err
	}

	return in.print(string(script))
}

// subcommandHelp lists a command's subcommands, in the layout of urfave/cli's own help.
func subcommandHelp(parent *cli.Command) string {
	var help strings.Builder

	fmt.Fprintf(&help, "NAME:\n   gorun %s - %s\n\nUSAGE:\n", parent.Name, parent.Usage)

	for _, subcommand := range parent.Subcommands {
		forms := strings.ReplaceAll(subcommand.UsageText, "\n", "\n   ")
		fmt.Fprintf(&help, "   %s\n      %s\n", forms, subcommand.Usage)
	}

	return help.String()
}
