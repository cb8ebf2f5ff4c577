package cli

import (
	"context"
	"embed"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/plugins/host"
)

// completeCommand is the first argument of the completion scripts' call. Nothing after it is ever run:
// urfave/cli's own completion would run the job if the line held a "--".
const completeCommand = "__complete"

var shells = []string{"bash", "zsh", "fish"}

//go:embed completion
var completionScripts embed.FS

func completionScript(shell string) string {
	script, _ := completionScripts.ReadFile("completion/gorun." + shell) // every shell has one
	return string(script)
}

// What the shell is to add by itself.
const (
	addNothing  = "nothing"
	addFiles    = "files"
	addPrograms = "programs"
)

type candidate struct{ word, help string }

// complete prints what the shell should add, and then a line for each candidate for the last word: the
// whole word, a tab, and its help.
func (in *invocation) complete(ctx context.Context, words []string) error {
	if len(words) == 0 {
		words = []string{""}
	}
	partial := words[len(words)-1]
	line := in.readLine(ctx, words[:len(words)-1])
	candidates, extra := line.candidates(partial)
	out := extra + "\n"
	for _, c := range candidates {
		if strings.HasPrefix(c.word, partial) && !strings.ContainsAny(c.word, "\t\n") {
			out += fmt.Sprintf("%s\t%s\n", c.word, c.help)
		}
	}
	_, err := io.WriteString(in.stdout, out)
	return err
}

// typedLine is what the words before the cursor allow next.
type typedLine struct {
	catalog  host.Catalog
	flags    []cli.Flag
	commands []*cli.Command
	words    []candidate
	extra    string
	pending  cli.Flag // awaits its value
}

func (in *invocation) readLine(ctx context.Context, words []string) *typedLine {
	l := &typedLine{catalog: in.catalog, flags: runFlags(), commands: in.commands(), extra: addPrograms}
	l.words = append(l.plugins(host.Workload), candidate{helpCommand, "show help"})
	first := true
	for at, word := range words {
		name, hasValue := flagName(word)
		switch command := findCommand(l.commands, word); {
		case l.pending != nil:
			l.pending = nil
		case word == "--" && at == len(words)-1:
			return &typedLine{extra: addPrograms}
		case word == "--":
			return &typedLine{extra: addFiles}
		case name != "":
			if flag := findFlag(l.flags, name); flag != nil && !hasValue && flag.(cli.DocGenerationFlag).TakesValue() {
				l.pending = flag
			}
		case command != nil:
			l.enter(command)
			first = false
		case first && word == helpCommand:
			return l.helpTopics(words[at+1:])
		case first && !in.isOwnWord(word):
			return &typedLine{extra: addFiles}
		case first:
			l.flags, l.commands, l.words, l.extra = append(l.flags, in.paramFlags(ctx, word)...), nil, nil, addNothing
			first = false
		}
	}
	return l
}

// enter takes a command's arguments from its usage text.
func (l *typedLine) enter(command *cli.Command) {
	l.flags, l.commands, l.words, l.extra = slices.Concat(command.Flags, logFlags()), command.Subcommands, nil, addNothing
	if strings.Contains(command.UsageText, "WORKLOAD") {
		l.words = l.plugins(host.Workload)
	} else if regexp.MustCompile(`\b(PATH|FILE|DIR|OLD)`).MatchString(command.UsageText) {
		l.extra = addFiles
	}
	// Some commands read a verb as their first argument.
	for _, verb := range regexp.MustCompile(`(?m)^gorun `+regexp.QuoteMeta(command.Name)+` ([a-z]+)\b`).FindAllStringSubmatch(command.UsageText, -1) {
		l.commands = append(l.commands, &cli.Command{Name: verb[1], Flags: command.Flags, UsageText: "PATH"})
		l.extra = addNothing
	}
}

func (l *typedLine) helpTopics(typed []string) *typedLine {
	switch {
	case len(typed) == 0:
		return &typedLine{commands: l.commands, extra: addNothing, words: append(l.plugins(host.Workload),
			candidate{"man", "print the man page"}, candidate{"completion", "print a shell's completion script"})}
	case slices.Equal(typed, []string{"completion"}):
		return &typedLine{words: bare(shells), extra: addNothing}
	}
	return &typedLine{extra: addNothing}
}

// paramFlags asks only a built-in, since Tab must not run someone else's code.
func (in *invocation) paramFlags(ctx context.Context, workload string) (flags []cli.Flag) {
	plugin, _ := in.catalog.Find(host.Workload, workload)
	if !plugin.Builtin {
		return nil
	}
	node, err := in.needNode()
	if err != nil {
		return nil
	}
	for _, param := range askPlugin(ctx, plugin, node.PluginOptions()).Params {
		help := param.Help
		if len(param.Choices) > 0 {
			help += ": " + strings.Join(param.Choices, ", ")
		}
		if param.Type == "bool" {
			flags = append(flags, toggle("", param.Name, help))
		} else {
			flags = append(flags, text("", param.Name, "", help))
		}
	}
	return flags
}

func (l *typedLine) plugins(kind host.Kind) (found []candidate) {
	for _, name := range l.catalog.Names(kind) {
		found = append(found, candidate{name, string(kind)})
	}
	return found
}

func (l *typedLine) candidates(partial string) (found []candidate, extra string) {
	name, hasValue := flagName(partial)
	switch {
	case l.pending != nil:
		return l.values(l.pending, "", partial)
	case hasValue && findFlag(l.flags, name) != nil:
		prefix, value, _ := strings.Cut(partial, "=")
		return l.values(findFlag(l.flags, name), prefix+"=", value)
	case strings.HasPrefix(partial, "-") && l.flags != nil:
		for _, flag := range append(slices.Clone(l.flags), cli.HelpFlag) {
			_, help := describeFlag(flag)
			found = append(found, candidate{spell(flag.Names()[0]), help})
		}
		return found, addNothing
	}
	for _, command := range l.commands {
		found = append(found, candidate{command.Name, command.Usage})
	}
	if partial == "" && len(found) > 0 && l.extra == addPrograms { // thousands of programs would bury gorun's own words
		return append(found, l.words...), addNothing
	}
	return append(found, l.words...), l.extra
}

// choicesIn reads help such as "KIND of device: auto, cuda or cpu".
func choicesIn(help string) []string {
	list := regexp.MustCompile(`^[^(]*?: ([^(;]*(?:, | or )[^(;]*)`).FindStringSubmatch(help)
	if list == nil {
		return nil
	}
	items := regexp.MustCompile(`,? or |, `).Split(strings.TrimSpace(list[1]), -1)
	return slices.DeleteFunc(items, func(item string) bool { return strings.Contains(item, " ") })
}

func (l *typedLine) values(flag cli.Flag, prefix, partial string) (found []candidate, extra string) {
	placeholder, help := describeFlag(flag)
	extra = addNothing
	switch {
	case slices.Contains([]string{"PATH", "FILE", "DIR"}, placeholder):
		extra = addFiles
	case flag.Names()[0] == "interposer":
		found = l.plugins(host.Interposer)
	default:
		found = bare(choicesIn(help))
	}
	prefix += partial[:strings.LastIndex(partial, ",")+1]
	for i := range found {
		found[i].word = prefix + found[i].word
	}
	return found, extra
}

func bare(words []string) (found []candidate) {
	for _, word := range words {
		found = append(found, candidate{word: word})
	}
	return found
}
