package report

import (
	"cmp"
	"fmt"
	"image/color"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Lengths are in points. A chart fills a figure of page.html, two of which fit side by side at 1,100 pixels.
const (
	chartWidth    = 372
	chartHeight   = 220
	chartFontSize = 10
	markerRadius  = 2.5
	dashLength    = 3

	maxLabelLength = 64
	maxTicks       = 7
)

// These are Okabe and Ito's colours, which colour-blind readers can tell apart.
var (
	grey      = color.RGBA{R: 90, G: 90, B: 90, A: 255}
	vermilion = color.RGBA{R: 213, G: 94, B: 0, A: 255}
	blue      = color.RGBA{R: 0, G: 114, B: 178, A: 255}
	green     = color.RGBA{R: 0, G: 158, B: 115, A: 255}
	purple    = color.RGBA{R: 204, G: 121, B: 167, A: 255}
	orange    = color.RGBA{R: 230, G: 159, B: 0, A: 255}
	skyBlue   = color.RGBA{R: 86, G: 180, B: 233, A: 255}
)

func cssColour(c color.RGBA) string {
	return fmt.Sprintf("#%02x%02x%02x", c.R, c.G, c.B)
}

// seriesStyle is how one series looks, in the drawing and in the legend.
type seriesStyle struct {
	colour color.RGBA
	marker draw.GlyphDrawer
	symbol string // the marker as a character
	dashed bool
}

// styleOf returns the style of the series with the given index, such as a sweep's variant. The first is grey.
func styleOf(index int) seriesStyle {
	colours := []color.RGBA{grey, vermilion, blue, green, purple, orange, skyBlue}
	shapes := []seriesStyle{
		{marker: draw.CircleGlyph{}, symbol: "●"},
		{marker: draw.BoxGlyph{}, symbol: "■"},
		{marker: draw.PyramidGlyph{}, symbol: "▲"},
	}

	style := shapes[index%len(shapes)]
	style.colour = colours[index%len(colours)]
	return style
}

func (s seriesStyle) withDashes() seriesStyle {
	s.dashed = true
	return s
}

// point is a data point. Below and above are the lengths of its error bar, if it has one.
type point struct {
	x, y         float64
	below, above float64
}

// points implements gonum's interfaces for data with error bars.
type points []point

func (p points) Len() int                        { return len(p) }
func (p points) XY(i int) (float64, float64)     { return p[i].x, p[i].y }
func (p points) XError(i int) (float64, float64) { return p[i].below, p[i].above }
func (p points) YError(i int) (float64, float64) { return p[i].below, p[i].above }

// chart is a plot under construction. Its drawing methods keep the first error, which [chart.figure] returns.
type chart struct {
	*plot.Plot
	height vg.Length
	legend []legendEntry
	err    error
}

func newChart(xLabel, yLabel string) *chart {
	c := &chart{Plot: plot.New(), height: chartHeight}
	c.X.Label.Text = elide(xLabel, maxLabelLength)
	c.Y.Label.Text = elide(yLabel, maxLabelLength)

	for _, axis := range []*plot.Axis{&c.X, &c.Y} {
		axis.Label.TextStyle.Font = chartFont()
		axis.Label.Padding = chartFontSize / 2
		axis.Tick.Label.Font = chartFont()
		axis.Tick.Marker = plot.TickerFunc(roundTicks)
	}
	return c
}

func chartFont() font.Font {
	return font.Font{Typeface: plot.DefaultFont.Typeface, Variant: "Sans", Size: chartFontSize}
}

// roundTicks puts ticks at multiples of 1, 2 or 5 times a power of ten. Unlike gonum's own, they include zero.
func roundTicks(low, high float64) []plot.Tick {
	powerOfTen := math.Pow(10, math.Floor(math.Log10((high-low)/maxTicks)))

	var step float64
	for _, factor := range []float64{1, 2, 5, 10} {
		step = factor * powerOfTen
		if (high-low)/step <= maxTicks {
			break
		}
	}

	var ticks []plot.Tick
	for i := range maxTicks + 1 {
		value := (math.Ceil(low/step) + float64(i)) * step
		if value <= high {
			ticks = append(ticks, plot.Tick{Value: value, Label: strconv.FormatFloat(value, 'g', 6, 64)})
		}
	}
	return ticks
}

// failed records err, and reports whether the chart has any error.
func (c *chart) failed(err error) bool {
	c.err = cmp.Or(c.err, err)
	return c.err != nil
}

// addMarkers draws a marker at each point, and names them in the legend unless the label is empty.
func (c *chart) addMarkers(style seriesStyle, label string, data points) {
	scatter, err := plotter.NewScatter(data)
	if c.failed(err) || len(data) == 0 {
		return
	}

	scatter.GlyphStyle = draw.GlyphStyle{Color: style.colour, Radius: markerRadius, Shape: style.marker}
	c.Add(scatter)
	if label != "" {
		c.legend = append(c.legend, legendEntry{Symbol: style.symbol, Colour: cssColour(style.colour), Label: label})
	}
}

func (c *chart) addLine(style seriesStyle, data points) {
	line, err := plotter.NewLine(data)
	if c.failed(err) || len(data) == 0 {
		return
	}

	line.Color = style.colour
	if style.dashed {
		line.Dashes = []vg.Length{dashLength, dashLength}
	}
	c.Add(line)
}

func (c *chart) addXErrorBars(style seriesStyle, data points) {
	bars, err := plotter.NewXErrorBars(data)
	if c.failed(err) || len(data) == 0 {
		return
	}

	bars.Color = style.colour
	c.Add(bars)
}

func (c *chart) addYErrorBars(style seriesStyle, data points) {
	bars, err := plotter.NewYErrorBars(data)
	if c.failed(err) || len(data) == 0 {
		return
	}

	bars.Color = style.colour
	c.Add(bars)
}

// rowLabel is text at the left edge of a chart's data area, at height y.
type rowLabel struct {
	y    float64
	text string
}

// Plot implements [plot.Plotter].
func (l rowLabel) Plot(canvas draw.Canvas, p *plot.Plot) {
	style := p.Y.Tick.Label
	style.XAlign = draw.XLeft

	_, toCanvasY := p.Transforms(&canvas)
	canvas.FillText(style, vg.Point{X: canvas.Min.X, Y: toCanvasY(l.y)}, elide(l.text, maxLabelLength))
}
