package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/gorun/gorun/internal/measure/results"
)

// document is a report before it has a format. All of it is plain text, which each format escapes.
type document struct {
	Title    string
	Facts    []string
	Header   []string
	Rows     [][]string
	Notes    []string
	Warnings []string
}

// section is a heading with a table, a list (the table's Facts) or plots, or with the reason why it has none.
type section struct {
	Heading, Text string
	Table         document
	Figures       []figure
}

// writeSections writes a report of several sections, as HTML or else as text, which has no plots.
func writeSections(w io.Writer, format string, head document, sections []section) error {
	if format == "html" {
		return page{Document: head, Sections: sections}.write(w)
	}
	var out strings.Builder
	for _, line := range slices.Concat(head.Facts, head.Notes) {
		out.WriteString(plain(line) + "\n")
	}
	for _, warning := range head.Warnings {
		out.WriteString("warning: " + plain(warning) + "\n")
	}
	for _, s := range sections {
		if len(s.Figures) > 0 {
			continue
		}
		out.WriteString("\n" + plain(s.Heading) + "\n")
		if s.Text != "" {
			out.WriteString("  " + plain(s.Text) + "\n")
		}
		if len(s.Table.Rows) > 0 {
			for line := range strings.Lines(s.Table.textTable()) {
				out.WriteString("  " + line)
			}
		}
		for _, fact := range s.Table.Facts {
			out.WriteString("  - " + plain(fact) + "\n")
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// dropEmptyColumns removes the columns that no row fills.
func (d *document) dropEmptyColumns() {
	for column := len(d.Header) - 1; column >= 0; column-- {
		if slices.ContainsFunc(d.Rows, func(row []string) bool { return row[column] != "" }) {
			continue
		}
		d.Header = slices.Delete(d.Header, column, column+1)
		for i, row := range d.Rows {
			d.Rows[i] = slices.Delete(row, column, column+1)
		}
	}
}

func joinEscaped(cells []string, escape func(string) string, separator string) string {
	escaped := make([]string, len(cells))
	for i, cell := range cells {
		escaped[i] = escape(cell)
	}
	return strings.Join(escaped, separator)
}

func (d document) textTable() string {
	var table, out strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{d.Header}, d.Rows...) {
		fmt.Fprintln(columns, joinEscaped(row, plain, "\t"))
	}
	columns.Flush()
	for line := range strings.Lines(table.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return out.String()
}

func (d document) writeText(w io.Writer) error {
	var out strings.Builder
	fmt.Fprintf(&out, "%s\n\n%s\n", joinEscaped(d.Facts, plain, "\n"), d.textTable())
	for _, note := range d.Notes {
		out.WriteString(plain(note) + "\n")
	}
	for _, warning := range d.Warnings {
		out.WriteString("warning: " + plain(warning) + "\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

var markdownEscaper = strings.NewReplacer(`\`, `\\`, "|", `\|`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`,
	"~", `\~`, "$", `\$`, "<", "&lt;", ">", "&gt;", "&", "&amp;")

func (d document) writeMarkdown(w io.Writer) error {
	escape := func(text string) string { return markdownEscaper.Replace(plain(text)) }
	var out strings.Builder
	fmt.Fprintf(&out, "- %s\n\n", joinEscaped(d.Facts, escape, "\n- "))
	if len(d.Rows) > 0 {
		fmt.Fprintf(&out, "| %s |\n|%s\n", joinEscaped(d.Header, escape, " | "), strings.Repeat("---|", len(d.Header)))
	}
	for _, row := range d.Rows {
		fmt.Fprintf(&out, "| %s |\n", joinEscaped(row, escape, " | "))
	}
	for _, note := range d.Notes {
		fmt.Fprintf(&out, "\n%s\n", escape(note))
	}
	for _, warning := range d.Warnings {
		fmt.Fprintf(&out, "\n**Warning:** %s\n", escape(warning))
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func headOf(title string, p results.Provenance, facts ...string) document {
	head := document{Title: title, Facts: append([]string{"device: " + p.Device.String()}, facts...), Warnings: p.Warnings}
	if p.Device.Kind == "cpu" {
		head.Notes = []string{CPUNotice}
	}
	return head
}

func tableSection(heading string, header ...string) section {
	return section{Heading: heading, Table: document{Header: header}}
}

func (s *section) addRow(cells ...string) { s.Table.Rows = append(s.Table.Rows, cells) }
