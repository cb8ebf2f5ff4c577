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

// manClosing holds the sections that no table gives.
//
//go:embed manpage.roff
var manClosing string

// manWriter writes roff. urfave/cli could, but only by linking a Markdown renderer into every launch.
type manWriter struct{ strings.Builder }

// roff keeps text from being read as an escape, or at the start of a line as a request.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "`", "", "'", `\(aq`, "\n", "\n.br\n\\&").Replace(text)
}

func manPage(commands []*cli.Command) string {
	var w manWriter
	fmt.Fprintf(&w, ".TH GORUN 1 \"\" \"gorun %s\"\n.SH NAME\ngorun \\- %s\n", version.String(), summary)
	fmt.Fprintf(&w, ".SH SYNOPSIS\n%s\n.SH DESCRIPTION\n%s\n.SH OPTIONS\n", roff(synopsis), roff(overview))
	flags, category := runFlags(), ""
	categoryOf := func(flag cli.Flag) string { return flag.(cli.CategorizableFlag).GetCategory() }
	slices.SortStableFunc(flags, func(a, b cli.Flag) int { return cmp.Compare(categoryOf(a), categoryOf(b)) })
	for _, flag := range flags {
		if categoryOf(flag) != category {
			category = categoryOf(flag)
			fmt.Fprintf(&w, ".SS %s\n", category)
		}
		w.flag(flag)
	}
	w.WriteString(".SH COMMANDS\n")
	w.commands("gorun", commands)
	return w.String() + manClosing
}

func (w *manWriter) commands(parent string, commands []*cli.Command) {
	for _, command := range commands {
		if len(command.Subcommands) > 0 {
			w.commands(parent+" "+command.Name, command.Subcommands)
			continue
		}
		sentence := strings.ToUpper(command.Usage[:1]) + command.Usage[1:] + ". " + command.Description
		fmt.Fprintf(w, ".SS %s %s\n%s\n.PP\n%s\n", parent, command.Name, roff(command.UsageText), roff(strings.TrimSpace(sentence)))
		for _, flag := range command.Flags {
			w.flag(flag)
		}
	}
}

func (w *manWriter) flag(flag cli.Flag) {
	var names []string
	for _, name := range flag.Names() {
		names = append(names, `\fB`+roff(spell(name))+`\fR`)
	}
	heading := strings.Join(names, ", ")
	placeholder, help := describeFlag(flag)
	if placeholder != "" {
		heading += ` \fI` + roff(placeholder) + `\fR`
	}
	if text, isText := flag.(*cli.StringFlag); isText && text.Value != "" {
		help += " (default: " + text.Value + ")"
	}
	fmt.Fprintf(w, ".TP\n%s\n%s\n", heading, roff(help))
}
