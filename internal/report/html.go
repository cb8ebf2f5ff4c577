package report

import (
	_ "embed"
	"html/template"
	"io"

	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/results"
)

//go:embed page.html
var pageTemplate string

type figure struct {
	Caption string
	SVG     template.HTML
}

// page is what the template shows. Only a sweep has a manifest.
type page struct {
	Document document
	Sections []section
	Manifest *results.Manifest
}

// write writes one file that needs no network and runs no script.
func (p page) write(w io.Writer) error {
	parsed, err := template.New("page").Parse(pageTemplate)
	if err != nil {
		return err
	}
	return parsed.Execute(w, p)
}

func writeHTML(w io.Writer, d document, sweep *archive.Sweep, s *results.Summary) error {
	plots := &sweepPlots{trials: sweep.Trials, summary: s, namer: newCellNamer(cellsOf(s))}
	sections := []section{plots.overheads(), plots.stepTimes(), plots.scaling(), plots.pcie()}
	if plots.err != nil {
		return plots.err
	}
	return page{d, sections, &sweep.Manifest}.write(w)
}
