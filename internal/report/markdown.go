package report

import (
	"fmt"
	"io"
	"strings"
)

var markdownEscaper = strings.NewReplacer(
	`\`, `\\`,
	"|", `\|`,
	"`", "\\`",
	"*", `\*`,
	"_", `\_`,
	"[", `\[`,
	"]", `\]`,
	"~", `\~`,
	"$", `\$`,
	"<", "&lt;",
	">", "&gt;",
	"&", "&amp;",
)

func escapeMarkdown(text string) string {
	return markdownEscaper.Replace(printable(text))
}

// writeMarkdown writes the facts, table, notes and warnings in GitHub's Markdown, for a pull request or a CI summary.
func (d document) writeMarkdown(w io.Writer) error {
	var out strings.Builder
	for _, fact := range d.Facts {
		fmt.Fprintf(&out, "- %s\n", escapeMarkdown(fact))
	}

	out.WriteString("\n")
	if len(d.Table.Rows) > 0 {
		d.Table.writeMarkdown(&out)
	}

	for _, note := range d.Notes {
		fmt.Fprintf(&out, "\n%s\n", escapeMarkdown(note))
	}
	for _, warning := range d.Warnings {
		fmt.Fprintf(&out, "\n**Warning:** %s\n", escapeMarkdown(warning))
	}

	_, err := io.WriteString(w, out.String())
	return err
}

func (t table) writeMarkdown(out *strings.Builder) {
	fmt.Fprintf(out, "| %s |\n", joinEscaped(t.Header, escapeMarkdown, " | "))
	fmt.Fprintf(out, "|%s\n", strings.Repeat("---|", len(t.Header)))
	for _, row := range t.Rows {
		fmt.Fprintf(out, "| %s |\n", joinEscaped(row, escapeMarkdown, " | "))
	}
}
