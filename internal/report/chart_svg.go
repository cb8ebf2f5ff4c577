package report

import (
	"fmt"
	"html/template"
	"strings"

	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// chartMargin, in points, keeps the outermost labels inside the drawing.
const chartMargin = 4

// figure draws the chart as SVG. gonum escapes the text.
func (c *chart) figure(caption string) (figure, error) {
	if c.err != nil {
		return figure{}, c.err
	}

	canvas := &svgCanvas{Canvas: vgsvg.New(chartWidth, c.height)}
	c.Draw(draw.Crop(draw.New(canvas), chartMargin, -chartMargin, chartMargin, -chartMargin))

	svg, err := canvas.inlineSVG()
	return figure{Caption: caption, Legend: c.legend, SVG: svg}, err
}

// svgCanvas fixes the width of each piece of text. gonum lays a chart out for Liberation Sans, but a browser without
// that font substitutes a wider one, such as DejaVu Sans, and labels would then run into the axes or off the edge.
type svgCanvas struct {
	*vgsvg.Canvas
	textWidths []vg.Length // in the order of drawing
}

// FillString implements [vg.Canvas].
func (c *svgCanvas) FillString(face font.Face, at vg.Point, text string) {
	c.textWidths = append(c.textWidths, face.Width(text))
	c.Canvas.FillString(face, at, text)
}

// inlineSVG returns the <svg> element, with a width on each <text> element.
func (c *svgCanvas) inlineSVG() (template.HTML, error) {
	var file strings.Builder
	if _, err := c.WriteTo(&file); err != nil {
		return "", err
	}
	_, rest, _ := strings.Cut(file.String(), "<svg") // an XML prolog comes first

	var svg strings.Builder
	svg.WriteString(`<svg role="img"`)
	for _, width := range c.textWidths {
		before, after, _ := strings.Cut(rest, "<text ")
		fmt.Fprintf(&svg, `%s<text textLength="%.1f" lengthAdjust="spacingAndGlyphs" `, before, width.Points())
		rest = after
	}
	svg.WriteString(rest)
	return template.HTML(svg.String()), nil
}
