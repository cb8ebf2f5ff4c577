package report

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
)

const (
	columnGap = 2
	indent    = "  "
)

// printable replaces control characters with spaces, so that text from users and plugins cannot break a line or a
// column, or send commands to the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func (d document) writeText(w io.Writer) error {
	var out strings.Builder
	writeLines(&out, "", d.Facts...)
	if len(d.Table.Header) > 0 {
		out.WriteString("\n")
		d.Table.writeText(&out, "")
		out.WriteString("\n")
	}
	writeLines(&out, "", d.Notes...)
	writeLines(&out, "warning: ", d.Warnings...)

	for _, s := range d.Sections {
		s.writeText(&out)
	}

	_, err := io.WriteString(w, out.String())
	return err
}

func (s section) writeText(out *strings.Builder) {
	writeLines(out, "\n", s.Heading)
	if s.Text != "" {
		writeLines(out, indent, s.Text)
	}
	if len(s.Table.Rows) > 0 {
		s.Table.writeText(out, indent)
	}
	writeLines(out, indent+"- ", s.List...)
}

// writeText writes the table in left-aligned columns, with a prefix on each line.
func (t table) writeText(out *strings.Builder, prefix string) {
	for line := range strings.Lines(t.aligned(0)) {
		out.WriteString(prefix + strings.TrimRight(line, " \n") + "\n")
	}
}

// aligned returns the table as padded columns. The flags are those of package tabwriter.
func (t table) aligned(flags uint) string {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, columnGap, ' ', flags)

	fmt.Fprintln(columns, joinEscaped(t.Header, printable, "\t")+"\t")
	for _, row := range t.Rows {
		fmt.Fprintln(columns, joinEscaped(row, printable, "\t")+"\t")
	}

	columns.Flush()
	return out.String()
}

func writeLines(out *strings.Builder, prefix string, lines ...string) {
	for _, line := range lines {
		out.WriteString(prefix + printable(line) + "\n")
	}
}

func joinEscaped(cells []string, escape func(string) string, separator string) string {
	escaped := make([]string, len(cells))
	for i, cell := range cells {
		escaped[i] = escape(cell)
	}
	return strings.Join(escaped, separator)
}
