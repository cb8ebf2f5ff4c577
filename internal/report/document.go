// Package report renders results for people: as terminal text, Markdown, CSV, benchstat input or an HTML page.
//
// Each kind of result has one exported function, such as [Sweep] or [TraceSummary]. Most build a document, which is
// plain text in tables and sections, and pass it to the writer of a format: text.go, markdown.go or html.go. Only the
// writers escape, so text from users and plugins stays text in every format.
//
// The package computes no statistics and decides no verdicts: those arrive in the result.
package report

import (
	"html/template"
	"io"
	"slices"

	"github.com/gorun/gorun/internal/measure/results"
)

// CPUNotice goes with every figure from the CPU driver.
const CPUNotice = "These figures are from the CPU: they are not GPU overheads or GPU measurements."

const (
	formatHTML = "html"
	deviceCPU  = "cpu"
)

// document is a report before it has a format.
type document struct {
	Title string
	// Conclusion is the answer in a sentence or two. An HTML page opens with it.
	Conclusion string
	// Facts say what was measured, and on what.
	Facts    []string
	Table    table
	Notes    []string
	Warnings []string
	Sections []section
}

// section is a heading with any of a paragraph, a table, a list and figures. Only HTML shows the figures.
type section struct {
	Heading string
	Text    string
	Table   table
	List    []string
	Figures []figure
}

// table has as many cells in each row as in its header.
type table struct {
	Header []string
	Rows   [][]string
}

// figure is a drawing. Its caption and legend are outside the SVG, so that the browser can wrap them.
type figure struct {
	Caption string
	Legend  []legendEntry
	SVG     template.HTML
	// FullWidth marks a drawing that scrolls on a narrow screen, because it would be illegible if it shrank.
	FullWidth bool
}

type legendEntry struct {
	Symbol string
	Colour string // in CSS notation
	Label  string
}

// newDocument starts the report of an isolation test or a hunt.
func newDocument(title string, provenance results.Provenance) document {
	d := document{
		Title:    title,
		Facts:    []string{"device: " + provenance.Device.String()},
		Warnings: provenance.Warnings,
	}
	d.noteIfCPU(provenance.Device.Kind)
	return d
}

// noteIfCPU adds [CPUNotice] if any of the kinds of device is the CPU driver.
func (d *document) noteIfCPU(deviceKinds ...string) {
	if slices.Contains(deviceKinds, deviceCPU) {
		d.Notes = append(d.Notes, CPUNotice)
	}
}

// write writes the document as "html", or else as text.
func (d document) write(w io.Writer, format string) error {
	if format == formatHTML {
		return d.writeHTML(w)
	}
	return d.writeText(w)
}

func newTable(header ...string) table {
	return table{Header: header}
}

func (t *table) addRow(cells ...string) {
	t.Rows = append(t.Rows, cells)
}

// dropEmptyColumns removes the columns that no row fills.
func (t *table) dropEmptyColumns() {
	for column := len(t.Header) - 1; column >= 0; column-- {
		if slices.ContainsFunc(t.Rows, func(row []string) bool { return row[column] != "" }) {
			continue
		}

		t.Header = slices.Delete(t.Header, column, column+1)
		for i, row := range t.Rows {
			t.Rows[i] = slices.Delete(row, column, column+1)
		}
	}
}
