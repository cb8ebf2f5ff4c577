package cli

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/internal/version"
)

// manClosing holds the sections that do not follow from the flags and commands.
//
//go:embed manpage.roff
var manClosing string

// manPage returns gorun(1) in roff. urfave/cli could write it, but only by linking a Markdown
// renderer, whose start-up time every launch would pay.
func manPage(commands []*cli.Command) string {
	var page manWriter

	page.line(`.TH GORUN 1 "" "gorun %s"`, version.String())
	page.section("NAME", `gorun \- `+summary)
	page.section("SYNOPSIS", roff(synopsis))
	page.section("DESCRIPTION", roff(overview))

	page.line(".SH OPTIONS")
	page.flagsByCategory(runFlags())

	page.line(".SH COMMANDS")
	page.commands("gorun", commands)

	return page.String() + manClosing
}

// roff escapes plain text, so that nothing in it is read as an escape or as a request.
func roff(text string) string {
	escapes := strings.NewReplacer(
		`\`, `\e`,
		"-", `\-`,
		"`", "",
		"'", `\(aq`,
		"\n", "\n.br\n\\&",
	)

	return `\&` + escapes.Replace(text)
}

type manWriter struct{ strings.Builder }

func (w *manWriter) line(format string, args ...any) {
	fmt.Fprintf(w, format+"\n", args...)
}

func (w *manWriter) section(title, body string) {
	w.line(".SH %s\n%s", title, body)
}

func (w *manWriter) flagsByCategory(flags []cli.Flag) {
	categoryOf := func(flag cli.Flag) string { return flag.(cli.CategorizableFlag).GetCategory() }
	slices.SortStableFunc(flags, func(a, b cli.Flag) int { return cmp.Compare(categoryOf(a), categoryOf(b)) })

	category := ""

	for _, flag := range flags {
		if categoryOf(flag) != category {
			category = categoryOf(flag)
			w.line(".SS %s", category)
		}

		w.flag(flag)
	}
}

func (w *manWriter) commands(parent string, commands []*cli.Command) {
	for _, command := range commands {
		name := parent + " " + command.Name

		if len(command.Subcommands) > 0 {
			w.commands(name, command.Subcommands)

			continue
		}

		sentence := strings.ToUpper(command.Usage[:1]) + command.Usage[1:] + "."
		description := strings.TrimSpace(sentence + " " + command.Description)

		w.line(".SS %s\n%s", name, roff(command.UsageText))
		w.line(".PP\n%s", roff(description))

		for _, flag := range command.Flags {
			w.flag(flag)
		}
	}
}

// flag writes a flag's names in bold, its value in italics, and its help below them.
func (w *manWriter) flag(flag cli.Flag) {
	var names []string
	for _, name := range flag.Names() {
		names = append(names, `\fB`+roff(withDashes(name))+`\fR`)
	}

	heading := strings.Join(names, ", ")

	placeholder, help := describeFlag(flag)
	if placeholder != "" {
		heading += ` \fI` + roff(placeholder) + `\fR`
	}

	if text, isText := flag.(*cli.StringFlag); isText && text.Value != "" {
		help += " (default: " + text.Value + ")"
	}

	w.line(".TP\n%s\n%s", heading, roff(help))
}
