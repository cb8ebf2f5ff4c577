package report

import (
	_ "embed"
	"html/template"
	"io"

	"github.com/gorun/gorun/internal/archive"
	"github.com/gorun/gorun/internal/results"
)

//go:embed page.html
var pageTemplate string

// section is a heading with its plots, or with the reason why it has none.
type section struct {
	Heading, Text string
	Figures       []figure
}

type figure struct {
	Caption string
	SVG     template.HTML
}

// writeHTML writes one file that needs no network and runs no script.
func writeHTML(w io.Writer, d document, sweep *archive.Sweep, s *results.Summary) error {
	page, err := template.New("page").Parse(pageTemplate)
	if err != nil {
		return err
	}
	plots := &sweepPlots{trials: sweep.Trials, summary: s, namer: newCellNamer(cellsOf(s))}
	sections := []section{plots.overheads(), plots.stepTimes(), plots.scaling(), plots.pcie()}
	if plots.err != nil {
		return plots.err
	}
	return page.Execute(w, struct {
		Document document
		Sections []section
		Manifest results.Manifest
	}{d, sections, sweep.Manifest})
}
