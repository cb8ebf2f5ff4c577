package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
)

const (
	helpCommand = "help"

	summary  = "start the ranks of a GPU job, and measure what an interposer costs"
	synopsis = "gorun [flags] WORKLOAD [flags] [--PARAM VALUE ...]\ngorun [flags] [--] PROGRAM [ARG ...]\ngorun COMMAND [flags]"
	overview = "Example: gorun --nproc 8 combined --interposer optimized\n`gorun list` shows the workloads and interposers.\n" +
		"`gorun help man` prints the man page, and `gorun help completion bash|zsh|fish` a shell's completion script."
)

// help answers `gorun help [WORD...]`. It never runs a program.
func (in *invocation) help(ctx context.Context, words []string) error {
	var page string
	switch {
	case slices.Equal(words, []string{"man"}):
		page = manPage(in.commands())
	case len(words) == 2 && words[0] == "completion":
		shell, err := oneOf("shell", words[1], shells...)
		if err != nil {
			return err
		}
		page = completionScript(shell)
	case len(words) > 0 && words[0] == "completion":
		return failure.Usagef("name one shell: gorun help completion %s", strings.Join(shells, "|"))
	case len(words) > 0 && words[0] != helpCommand && in.isOwnWord(words[0]):
		if command := findCommand(in.commands(), words[0]); command == nil || len(command.Subcommands) == 0 {
			words = words[:1]
		}
		return in.dispatch(ctx, slices.Concat(words[:min(2, len(words))], []string{"--help"}))
	default:
		return in.dispatch(ctx, []string{"--help"})
	}
	_, err := io.WriteString(in.stdout, page)
	return err
}

// chooseSubcommand returns the one that the first word names, and the other arguments. If help was asked for, it gives it and returns nil.
func (in *invocation) chooseSubcommand(command *cli.Command, args []string) (*cli.Command, []string, error) {
	var names []string
	flags, listing := logFlags(), ""
	for _, sub := range command.Subcommands {
		names, flags = append(names, sub.Name), append(flags, sub.Flags...)
		listing += fmt.Sprintf("   %s\n      %s\n", strings.ReplaceAll(sub.UsageText, "\n", "\n   "), sub.Usage)
	}
	leading, rest, _, err := splitAtWord(args, flags)
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("%s: %w", command.Name, err)
	case len(rest) == 0 && slices.Contains(leading, "--help"):
		_, err := fmt.Fprintf(in.stdout, "NAME:\n   gorun %s - %s\n\nUSAGE:\n%s", command.Name, command.Usage, listing)
		return nil, nil, err
	case len(rest) == 0:
		return nil, nil, failure.Usagef("%s needs one of %s; see `gorun %[1]s --help`", command.Name, strings.Join(names, ", "))
	case !slices.Contains(names, rest[0]):
		return nil, nil, failure.Unknown(command.Name+" command", rest[0], names)
	}
	sub := *findCommand(command.Subcommands, rest[0])
	sub.Name = command.Name + " " + sub.Name
	return &sub, slices.Concat(leading, rest[1:]), nil
}

// describeFlag returns the word that stands for the flag's value, which is "" for a switch, and its help without markup.
func describeFlag(flag cli.Flag) (placeholder, help string) {
	documented := flag.(cli.DocGenerationFlag)
	if _, rest, marked := strings.Cut(documented.GetUsage(), "`"); marked && documented.TakesValue() {
		placeholder, _, _ = strings.Cut(rest, "`")
	} else if documented.TakesValue() {
		placeholder = "VALUE"
	}
	return placeholder, strings.ReplaceAll(documented.GetUsage(), "`", "")
}

// spell writes a flag's name as users do.
func spell(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}
