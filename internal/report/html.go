package report

import (
	_ "embed"
	"html/template"
	"io"
	"strings"
	"unicode/utf8"
)

const (
	// A cell of more than maxUnbrokenCell characters may wrap. Shorter ones, which are mostly figures, never do.
	maxUnbrokenCell = 18
	// A table of more than maxNarrowColumns columns is shown on a narrow screen as one block for each row.
	maxNarrowColumns = 4
)

//go:embed page.html
var pageTemplate string

// writeHTML writes a self-contained page, which needs no network and runs no script.
func (d document) writeHTML(w io.Writer) error {
	functions := template.FuncMap{
		"isLong": func(cell string) bool { return utf8.RuneCountInString(cell) > maxUnbrokenCell },
		"isWide": func(t table) bool { return len(t.Header) > maxNarrowColumns },
	}

	page, err := template.New("page").Funcs(functions).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return page.Execute(w, d)
}

// renderSVG fills in the template of a drawing, and escapes the drawing's text.
func renderSVG(source string, drawing any) (template.HTML, error) {
	parsed, err := template.New("svg").Parse(source)
	if err != nil {
		return "", err
	}

	var svg strings.Builder
	err = parsed.Execute(&svg, drawing)
	return template.HTML(svg.String()), err
}
