package report

import (
	"fmt"
	"html/template"
	"strings"

	"github.com/gorun/gorun/internal/measure/results"
)

// heatColour runs from red at nothing kept, through white at the promise, to blue at twice that.
func heatColour(kept float64) string {
	hue, strength := 8, 1-kept
	if kept > 1 {
		hue, strength = 210, kept-1
	}
	return fmt.Sprintf("hsl(%d, 80%%, %.0f%%)", hue, 100-38*min(strength, 1))
}

func (m matrix) heatMap(caption string, of func(results.Pairing) results.Kept) figure {
	const width, height, left, top, longestLabel = 64, 30, 120, 84, 17
	var svg strings.Builder
	text := func(x, y int, attributes, content string) {
		if letters := []rune(content); len(letters) > longestLabel {
			content = "…" + string(letters[len(letters)-longestLabel+1:])
		}
		fmt.Fprintf(&svg, `<text transform="translate(%d %d)%s>%s</text>`, x, y, attributes, template.HTMLEscapeString(content))
	}
	fmt.Fprintf(&svg, `<svg class="heat" role="img" font-size="13" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d">`, left+width*len(m.neighbours)+20, top+height*len(m.victims)+2)
	for column, neighbour := range m.neighbours {
		text(left+column*width+width/3, top-6, ` rotate(-40)"`, m.label(neighbour))
	}
	for row, victim := range m.victims {
		y := top + row*height
		text(left-6, y+height*2/3, `" text-anchor="end"`, m.label(victim))
		for column, neighbour := range m.neighbours {
			if p, measured := m.cells[[2]string{victim, neighbour}]; measured {
				fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s" stroke="#d8dee4"/>`, left+column*width, y, width, height, heatColour(of(p).Fraction))
				text(left+column*width+width/2, y+height*2/3, `" text-anchor="middle"`+map[bool]string{true: ` font-weight="bold"`}[of(p).Failed], keptText(p, of(p)))
			}
		}
	}
	return figure{caption + ", by victim (rows) and neighbour", template.HTML(svg.String() + "</svg>")}
}
