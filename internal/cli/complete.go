package cli

// This file completes a command line. The scripts in completion/ pass the words typed so far to
// `gorun __complete`, and offer what it prints. urfave/cli's own completion is not used, because it
// would run the job if the line held a "--".

import (
	"context"
	"embed"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/plugins/host"
)

const completeCommand = "__complete"

var shells = []string{"bash", "zsh", "fish"}

//go:embed completion
var completionScripts embed.FS

// shellExtra is what the shell should offer besides gorun's candidates.
type shellExtra string

const (
	addNothing  shellExtra = "nothing"
	addFiles    shellExtra = "files"
	addPrograms shellExtra = "programs"
)

// candidate is a whole word that may come next.
type candidate struct {
	word string
	help string
}

// complete prints a [shellExtra], and then a line for each candidate for the last of the words: the
// candidate, a tab, and its help. It runs nothing that the words name.
func (in *invocation) complete(ctx context.Context, words []string) error {
	if len(words) == 0 {
		words = []string{""}
	}

	finished, partial := words[:len(words)-1], words[len(words)-1]
	candidates, extra := in.expectedAfter(ctx, finished).candidates(partial)

	var out strings.Builder

	fmt.Fprintln(&out, extra)

	for _, c := range candidates {
		if strings.HasPrefix(c.word, partial) && !strings.ContainsAny(c.word, "\t\n") {
			fmt.Fprintf(&out, "%s\t%s\n", c.word, c.help)
		}
	}

	return in.print(out.String())
}

// expectation is what may come next on a command line.
type expectation struct {
	catalog  host.Catalog
	flags    []cli.Flag
	commands []*cli.Command
	words    []candidate // other than flags and commands
	extra    shellExtra
	valueOf  cli.Flag // if not nil, only this flag's value may come
}

// expectedAfter follows the finished words, much as dispatch would.
func (in *invocation) expectedAfter(ctx context.Context, words []string) *expectation {
	next := &expectation{catalog: in.catalog, flags: runFlags(), commands: in.commands(), extra: addPrograms}
	next.words = append(next.plugins(host.Workload), candidate{helpCommand, "show help"})

	awaitsFirstWord := true

	for i, word := range words {
		command := findCommand(next.commands, word)

		switch {
		case next.valueOf != nil:
			next.valueOf = nil
		case word == endOfFlags && i == len(words)-1:
			return &expectation{extra: addPrograms}
		case word == endOfFlags:
			return &expectation{extra: addFiles}
		case isFlag(word):
			next.passFlag(word)
		case command != nil:
			next.enterCommand(command)

			awaitsFirstWord = false
		case !awaitsFirstWord:
			// A command's argument changes nothing.
		case word == helpCommand:
			return next.afterHelp(words[i+1:])
		case in.isWorkload(word):
			next.enterWorkload(in.paramFlags(ctx, word))

			awaitsFirstWord = false
		default:
			return &expectation{extra: addFiles} // a program's arguments are its own
		}
	}

	return next
}

func (e *expectation) passFlag(word string) {
	name, hasValue := flagName(word)

	if flag := findFlag(e.flags, name); flag != nil && takesValue(flag) && !hasValue {
		e.valueOf = flag
	}
}

func (e *expectation) enterWorkload(params []cli.Flag) {
	*e = expectation{catalog: e.catalog, flags: append(e.flags, params...), extra: addNothing}
}

// enterCommand learns what a command's arguments are from its usage text.
func (e *expectation) enterCommand(command *cli.Command) {
	*e = expectation{
		catalog:  e.catalog,
		flags:    slices.Concat(command.Flags, logFlags()),
		commands: command.Subcommands,
		extra:    addNothing,
	}

	// A verb, such as the "summary" of `gorun trace summary PATH`, completes as a subcommand does.
	verbPattern := regexp.MustCompile(`(?m)^gorun ` + regexp.QuoteMeta(command.Name) + ` ([a-z]+)\b`)
	verbs := verbPattern.FindAllStringSubmatch(command.UsageText, -1)

	for _, verb := range verbs {
		e.commands = append(e.commands, &cli.Command{Name: verb[1], Flags: command.Flags, UsageText: "PATH"})
	}

	takesPaths := regexp.MustCompile(`\b(PATH|FILE|DIR|OLD)`).MatchString(command.UsageText)

	switch {
	case strings.Contains(command.UsageText, "WORKLOAD"):
		e.words = e.plugins(host.Workload)
	case takesPaths && len(verbs) == 0:
		e.extra = addFiles
	}
}

// afterHelp returns what may follow `gorun help` and these words.
func (e *expectation) afterHelp(words []string) *expectation {
	switch {
	case len(words) == 0:
		topics := append(e.plugins(host.Workload),
			candidate{manTopic, "print the man page"},
			candidate{completionTopic, "print a shell's completion script"})

		return &expectation{commands: e.commands, words: topics, extra: addNothing}
	case slices.Equal(words, []string{completionTopic}):
		return &expectation{words: withoutHelp(shells), extra: addNothing}
	default:
		return &expectation{extra: addNothing}
	}
}

// paramFlags returns a workload's parameters as flags. It asks only a built-in, since pressing Tab
// must not run someone else's code.
func (in *invocation) paramFlags(ctx context.Context, workload string) []cli.Flag {
	plugin, _ := in.catalog.Find(host.Workload, workload)
	if !plugin.Builtin {
		return nil
	}

	node, err := in.needNode()
	if err != nil {
		return nil
	}

	var flags []cli.Flag

	for _, param := range askPlugin(ctx, plugin, node.PluginOptions()).Params {
		help := param.Help
		if len(param.Choices) > 0 {
			help += ": " + strings.Join(param.Choices, ", ")
		}

		if param.Type == boolParam {
			flags = append(flags, toggle("", param.Name, help))
		} else {
			flags = append(flags, text("", param.Name, "", help))
		}
	}

	return flags
}

func (e *expectation) plugins(kind host.Kind) []candidate {
	var found []candidate
	for _, name := range e.catalog.Names(kind) {
		found = append(found, candidate{name, string(kind)})
	}

	return found
}

// candidates returns the words of the kind that partial begins. The caller picks those that match it.
func (e *expectation) candidates(partial string) ([]candidate, shellExtra) {
	if e.valueOf != nil {
		return e.values(e.valueOf, "", partial)
	}

	name, hasValue := flagName(partial)
	if flag := findFlag(e.flags, name); flag != nil && hasValue {
		typedFlag, value, _ := strings.Cut(partial, "=")

		return e.values(flag, typedFlag+"=", value)
	}

	if strings.HasPrefix(partial, "-") && e.flags != nil {
		return e.flagNames(), addNothing
	}

	var found []candidate
	for _, command := range e.commands {
		found = append(found, candidate{command.Name, command.Usage})
	}

	// With nothing typed, thousands of programs would bury gorun's own words.
	extra := e.extra
	if partial == "" && len(found) > 0 && extra == addPrograms {
		extra = addNothing
	}

	return append(found, e.words...), extra
}

func (e *expectation) flagNames() []candidate {
	var found []candidate

	for _, flag := range append(slices.Clone(e.flags), cli.HelpFlag) {
		_, help := describeFlag(flag)
		found = append(found, candidate{withDashes(mainName(flag)), help})
	}

	return found
}

// values returns a flag's values, each after the prefix and after the finished items of a list.
func (e *expectation) values(flag cli.Flag, prefix, partial string) ([]candidate, shellExtra) {
	placeholder, help := describeFlag(flag)
	if placeholder == "PATH" || placeholder == "FILE" || placeholder == "DIR" {
		return nil, addFiles
	}

	found := withoutHelp(choicesIn(help))
	if mainName(flag) == "interposer" {
		found = e.plugins(host.Interposer)
	}

	finishedItems := partial[:strings.LastIndex(partial, ",")+1]
	for i := range found {
		found[i].word = prefix + finishedItems + found[i].word
	}

	return found, addNothing
}

// choicesIn returns the single words that a usage text lists after its colon, such as the three in
// "KIND of device: auto, cuda or cpu".
func choicesIn(help string) []string {
	list := regexp.MustCompile(`^[^(]*?: ([^(;]*(?:, | or )[^(;]*)`).FindStringSubmatch(help)
	if list == nil {
		return nil
	}

	items := regexp.MustCompile(`,? or |, `).Split(strings.TrimSpace(list[1]), -1)

	return slices.DeleteFunc(items, func(item string) bool { return strings.Contains(item, " ") })
}

func withoutHelp(words []string) []candidate {
	var found []candidate
	for _, word := range words {
		found = append(found, candidate{word: word})
	}

	return found
}
