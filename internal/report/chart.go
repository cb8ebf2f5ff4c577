package report

import (
	"bytes"
	"html/template"
	"image/color"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

const (
	chartWidth, chartHeight = 420, 240 // points
	longestLabel            = 60
)

// Okabe and Ito's colours, which colour-blind readers can tell apart.
var palette = []color.RGBA{
	{90, 90, 90, 255},
	{213, 94, 0, 255},
	{0, 114, 178, 255},
	{0, 158, 115, 255},
	{204, 121, 167, 255},
	{230, 159, 0, 255},
	{86, 180, 233, 255},
}

// chart is a plot of series, each in the colour and shape of its variant.
type chart struct {
	*plot.Plot
	err error
}

// mark is a point with an optional range along one axis.
type mark struct {
	x, y, below, above float64
}

type marks []mark

func (m marks) Len() int                        { return len(m) }
func (m marks) XY(i int) (float64, float64)     { return m[i].x, m[i].y }
func (m marks) XError(i int) (float64, float64) { return m[i].below, m[i].above }
func (m marks) YError(i int) (float64, float64) { return m[i].below, m[i].above }

func newChart(xLabel, yLabel string) *chart {
	c := &chart{Plot: plot.New()}
	c.X.Label.Text, c.Y.Label.Text = shorten(xLabel), shorten(yLabel)
	for _, face := range []*font.Font{&c.X.Label.TextStyle.Font, &c.Y.Label.TextStyle.Font, &c.X.Tick.Label.Font, &c.Y.Tick.Label.Font, &c.Legend.TextStyle.Font} {
		face.Variant, face.Size = "Sans", 9
	}
	c.Legend.Top, c.Legend.Left, c.Legend.Padding = true, true, 3
	c.X.Tick.Marker, c.Y.Tick.Marker = plot.TickerFunc(roundTicks), plot.TickerFunc(roundTicks)
	return c
}

// roundTicks steps by 1, 2 or 5 times a power of ten, so that zero, which gonum's own may miss, is among them.
func roundTicks(low, high float64) (ticks []plot.Tick) {
	const most = 7
	step := math.Pow(10, math.Floor(math.Log10((high-low)/most)))
	for _, factor := range []float64{2, 2.5, 2} {
		if (high-low)/step > most {
			step *= factor
		}
	}
	for n := range most + 1 {
		if value := (math.Ceil(low/step) + float64(n)) * step; value <= high {
			ticks = append(ticks, plot.Tick{Value: value, Label: strconv.FormatFloat(value, 'g', 6, 64)})
		}
	}
	return ticks
}

func shorten(label string) string {
	if runes := []rune(plain(label)); len(runes) > longestLabel {
		return string(runes[:longestLabel/2]) + "…" + string(runes[len(runes)-longestLabel/2:])
	}
	return plain(label)
}

// checked keeps the chart's first error, and reports whether there is none.
func (c *chart) checked(err error) bool {
	if c.err == nil {
		c.err = err
	}
	return c.err == nil
}

func colourOf(variant int) color.Color { return palette[variant%len(palette)] }

// points draws the marks, and names them in the legend unless the label is empty.
func (c *chart) points(variant int, label string, m marks) {
	if scatter, err := plotter.NewScatter(m); c.checked(err) && len(m) > 0 {
		shapes := []draw.GlyphDrawer{draw.CircleGlyph{}, draw.BoxGlyph{}, draw.PyramidGlyph{}}
		scatter.GlyphStyle = draw.GlyphStyle{Color: colourOf(variant), Radius: 2.5, Shape: shapes[variant%len(shapes)]}
		if c.Add(scatter); label != "" {
			c.Legend.Add(shorten(label), scatter)
		}
	}
}

func (c *chart) line(variant, dashes int, m marks) {
	if line, err := plotter.NewLine(m); c.checked(err) && len(m) > 0 {
		line.Color, line.Dashes = colourOf(variant), plotutil.Dashes(dashes)
		c.Add(line)
	}
}

func (c *chart) rangesAcross(variant int, m marks) {
	if bars, err := plotter.NewXErrorBars(m); c.checked(err) && len(m) > 0 {
		bars.Color = colourOf(variant)
		c.Add(bars)
	}
}

func (c *chart) rangesUp(variant int, m marks) {
	if bars, err := plotter.NewYErrorBars(m); c.checked(err) && len(m) > 0 {
		bars.Color = colourOf(variant)
		c.Add(bars)
	}
}

// svg draws the chart, with its legend beside the data instead of over it. gonum escapes the text.
func (c *chart) svg(width, height vg.Length) (template.HTML, error) {
	legend := c.Legend
	c.Legend = plot.NewLegend()
	legendWidth := vg.Length(math.Ceil(float64(legend.Rectangle(draw.Canvas{}).Size().X)))
	canvas := vgsvg.New(width+legendWidth, height)
	area := draw.New(canvas)
	c.Draw(draw.Crop(area, 0, -legendWidth-8, 0, -6))
	legend.Draw(draw.Crop(area, width, 0, 0, -6))
	var out bytes.Buffer
	if _, err := canvas.WriteTo(&out); !c.checked(err) {
		return "", c.err
	}
	return template.HTML(out.Bytes()[bytes.Index(out.Bytes(), []byte("<svg")):]), nil
}
