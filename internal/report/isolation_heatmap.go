package report

import (
	"fmt"
	"html/template"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/gorun/gorun/internal/measure/results"
)

// The layout of a heat map, in pixels.
const (
	heatFontSize   = 12
	heatCellWidth  = 62
	heatCellHeight = 28
	heatBaseline   = 18 // of text, from the top of its cell
	heatLabelGap   = 6
	// heatCharWidth is a generous average, so that labels fit in a wide font too.
	heatCharWidth = 8
	// maxHalfPageWidth is the widest heat map that stands beside another.
	maxHalfPageWidth = 496

	heatLabelDegrees = 40
	maxHeatLabel     = 21 // characters
)

// The colours of a heat map, in CSS's HSL.
const (
	redHue       = 8
	blueHue      = 210
	maxDarkening = 38 // percentage points of lightness
)

// heatColour runs from red at none of the expected share, through white at all of it, to blue at twice that.
func heatColour(fraction float64) string {
	hue := redHue
	if fraction > 1 {
		hue = blueHue
	}

	strength := min(math.Abs(fraction-1), 1)
	return fmt.Sprintf("hsl(%d, 80%%, %.0f%%)", hue, 100-maxDarkening*strength)
}

func (m matrix) heatMaps() []figure {
	figures := []figure{m.heatMap("Throughput", func(p results.Pairing) results.Kept { return p.Throughput })}
	if m.hasP99() {
		figures = append(figures, m.heatMap("p99", func(p results.Pairing) results.Kept { return p.P99 }))
	}
	return figures
}

func (m matrix) heatMap(measure string, achievedIn func(results.Pairing) results.Kept) figure {
	// The margins fit the longest labels. Those of the columns slope up to the right.
	sin, cos := math.Sincos(heatLabelDegrees * math.Pi / 180)
	columnLabelWidth := float64(m.labelWidth(m.neighbours))
	left := m.labelWidth(m.victims) + heatLabelGap
	top := int(sin*columnLabelWidth) + heatFontSize + heatLabelGap
	right := max(1, int(cos*columnLabelWidth)-heatCellWidth/2)

	width := left + heatCellWidth*len(m.neighbours) + right
	height := top + heatCellHeight*len(m.victims) + 1

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg class="heat" role="img" font-size="%d" width="%d" height="%d" viewBox="0 0 %[2]d %[3]d">`,
		heatFontSize, width, height)

	for column, neighbour := range m.neighbours {
		x := left + column*heatCellWidth + heatCellWidth/3
		y := top - heatLabelGap
		slope := fmt.Sprintf(`transform="rotate(-%d %d %d)"`, heatLabelDegrees, x, y)
		writeSVGText(&svg, x, y, slope, m.heatLabel(neighbour))
	}

	for row, victim := range m.victims {
		y := top + row*heatCellHeight
		writeSVGText(&svg, left-heatLabelGap, y+heatBaseline, `text-anchor="end"`, m.heatLabel(victim))

		for column, neighbour := range m.neighbours {
			pairing, measured := m.pairings[tenantPair{victim, neighbour}]
			if measured && !achievedIn(pairing).Unmeasured {
				writeHeatCell(&svg, left+column*heatCellWidth, y, pairing, achievedIn(pairing))
			}
		}
	}
	svg.WriteString("</svg>")

	return figure{
		Caption: measure + ", by victim (rows) and neighbour",
		Legend: []legendEntry{
			{Symbol: "■", Colour: vermilion, Label: "below the expected share"},
			{Symbol: "■", Colour: skyBlue, Label: "above it"},
		},
		SVG:       template.HTML(svg.String()),
		FullWidth: width > maxHalfPageWidth,
	}
}

func (m matrix) heatLabel(tenant string) string {
	return elide(m.label(tenant), maxHeatLabel)
}

// labelWidth returns the pixels that the longest of the tenants' labels needs.
func (m matrix) labelWidth(tenants []string) int {
	longest := 0
	for _, tenant := range tenants {
		longest = max(longest, utf8.RuneCountInString(m.heatLabel(tenant)))
	}
	return (longest + 1) * heatCharWidth
}

func writeHeatCell(svg *strings.Builder, x, y int, pairing results.Pairing, achieved results.Kept) {
	fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s" stroke="#d8dee4"/>`,
		x, y, heatCellWidth, heatCellHeight, heatColour(achieved.Fraction))

	attributes := `text-anchor="middle"`
	if achieved.Failed {
		attributes += ` font-weight="bold"`
	}
	writeSVGText(svg, x+heatCellWidth/2, y+heatBaseline, attributes, achievedText(pairing, achieved))
}

// writeSVGText escapes the text, but not the attributes.
func writeSVGText(svg *strings.Builder, x, y int, attributes, text string) {
	fmt.Fprintf(svg, `<text x="%d" y="%d" %s>%s</text>`, x, y, attributes, template.HTMLEscapeString(text))
}
