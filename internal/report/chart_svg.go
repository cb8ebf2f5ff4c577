package report

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/clipperhouse/displaywidth"
)

//go:embed chart.html
var chartTemplate string

// Lengths are in points.
const (
	chartFontSize = 10
	// columnWidth is that of a digit in DejaVu Sans, the widest of the fonts that a browser is likely to choose.
	columnWidth = 0.64 * chartFontSize
	lineHeight  = 1.4 * chartFontSize

	chartMargin = 4
	tickLength  = 4
	// dataPadding keeps the outermost markers clear of the axes.
	dataPadding = 6
)

// chartDrawing is a chart that has been laid out, with y growing downwards. chart.html turns it into SVG.
type chartDrawing struct {
	Width, Height, FontSize float64

	Paths []chartPath
	Texts []chartText

	chart *chart
	// The data area.
	left, right, top, bottom float64
}

type chartPath struct {
	Commands       string
	Colour         string
	Dashed, Filled bool
}

type chartText struct {
	Text     string
	X, Y     float64 // of its anchor, at half of its height
	Anchor   string  // start, middle or end
	Vertical bool
	Length   float64 // that it is squeezed to; 0 if it fits
}

// figure draws the chart as SVG.
func (c *chart) figure(caption string) (figure, error) {
	if c.err != nil {
		return figure{}, c.err
	}

	svg, err := renderSVG(chartTemplate, c.layOut())
	return figure{Caption: caption, Legend: c.legend, SVG: svg}, err
}

func (c *chart) layOut() *chartDrawing {
	c.x.complete()
	c.y.complete()

	d := &chartDrawing{
		Width:    chartWidth,
		Height:   c.height,
		FontSize: chartFontSize,
		chart:    c,
		left:     chartMargin + dataPadding,
		right:    chartWidth - chartMargin - dataPadding,
		top:      chartMargin + dataPadding,
		bottom:   c.height - chartMargin - 2*lineHeight - tickLength - dataPadding,
	}

	// The y axis comes first, since it moves the data area's left edge.
	if !c.y.hidden {
		d.drawYAxis()
	}
	d.drawXAxis()

	for _, s := range c.shapes {
		d.drawShape(s)
	}

	for _, label := range c.rowLabels {
		text := chartText{Text: elide(label.text, maxLabelLength), X: d.left, Y: d.toY(label.y), Anchor: "start"}
		d.write(text, d.right-d.left)
	}
	return d
}

func (d *chartDrawing) toX(value float64) float64 { return d.chart.x.position(value, d.left, d.right) }
func (d *chartDrawing) toY(value float64) float64 { return d.chart.y.position(value, d.bottom, d.top) }

func (d *chartDrawing) drawYAxis() {
	labelsWidth := 0.0
	for _, t := range d.chart.y.ticks {
		labelsWidth = max(labelsWidth, textWidth(t.label))
	}

	labelsEnd := chartMargin + lineHeight + labelsWidth
	x := labelsEnd + 2*tickLength
	d.left = x + dataPadding

	var path strings.Builder
	fmt.Fprintf(&path, "M%.1f %.1fV%.1f", x, d.top, d.bottom)

	for _, t := range d.chart.y.ticks {
		fmt.Fprintf(&path, "M%.1f %.1fh%d", x, d.toY(t.value), -tickLength)
		d.write(chartText{Text: t.label, X: labelsEnd, Y: d.toY(t.value), Anchor: "end"}, labelsWidth)
	}
	d.Paths = append(d.Paths, chartPath{Commands: path.String(), Colour: "black"})

	middle := (d.top + d.bottom) / 2
	title := chartText{Text: d.chart.y.label, X: lineHeight / 2, Y: middle, Anchor: "middle", Vertical: true}
	d.write(title, 2*middle)
}

func (d *chartDrawing) drawXAxis() {
	y := d.bottom + dataPadding
	labelled := slices.DeleteFunc(slices.Clone(d.chart.x.ticks), func(t tick) bool { return t.label == "" })

	if len(labelled) > 0 {
		last := labelled[len(labelled)-1]
		overhang := d.toX(last.value) + textWidth(last.label)/2 - (d.Width - chartMargin)
		d.right -= max(0, overhang)
	}

	labelRoom := d.Width - 2*chartMargin
	if len(labelled) > 1 {
		labelRoom = d.toX(labelled[1].value) - d.toX(labelled[0].value) - chartMargin
	}

	var path strings.Builder
	fmt.Fprintf(&path, "M%.1f %.1fH%.1f", d.left, y, d.right)

	for _, t := range d.chart.x.ticks {
		fmt.Fprintf(&path, "M%.1f %.1fv%d", d.toX(t.value), y, tickLength)
		d.writeCentred(t.label, d.toX(t.value), y+tickLength+lineHeight/2, labelRoom)
	}
	d.Paths = append(d.Paths, chartPath{Commands: path.String(), Colour: "black"})

	d.writeCentred(d.chart.x.label, (d.left+d.right)/2, d.Height-chartMargin-lineHeight/2, d.Width-2*chartMargin)
}

func (d *chartDrawing) drawShape(s shape) {
	var path strings.Builder

	for _, line := range s.lines {
		command := 'M'
		for _, p := range line {
			fmt.Fprintf(&path, "%c%.1f %.1f", command, d.toX(p.x), d.toY(p.y))
			command = 'L'
		}

		if s.stamp == "" {
			continue
		}
		for _, p := range line {
			fmt.Fprintf(&path, "M%.1f %.1f%s", d.toX(p.x), d.toY(p.y), s.stamp)
		}
	}

	d.Paths = append(d.Paths,
		chartPath{Commands: path.String(), Colour: s.style.colour, Dashed: s.style.dashed, Filled: s.filled})
}

// writeCentred centres text on x, or as near to it as keeps the text inside the drawing.
func (d *chartDrawing) writeCentred(text string, x, y, room float64) {
	clearance := chartMargin + min(textWidth(text), room)/2
	x = min(max(x, clearance), d.Width-clearance)

	d.write(chartText{Text: text, X: x, Y: y, Anchor: "middle"}, room)
}

// write adds text, which is squeezed if it may be longer than its room.
func (d *chartDrawing) write(text chartText, room float64) {
	if textWidth(text.Text) > room {
		text.Length = room
	}

	if text.Text != "" {
		d.Texts = append(d.Texts, text)
	}
}

// textWidth is a generous estimate, since only the browser knows the font.
func textWidth(text string) float64 {
	return columnWidth * float64(displaywidth.String(text))
}
