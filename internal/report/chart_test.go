package report

import (
	"math"
	"strings"
	"testing"
)

func drawn(t *testing.T, c *chart) string {
	t.Helper()

	f, err := c.figure("")
	if err != nil {
		t.Fatal(err)
	}
	return string(f.SVG)
}

func TestAChartSpansItsDataAndErrorBars(t *testing.T) {
	c := newChart("x", "")
	c.y.hidden = true
	c.addLine(styleOf(0), points{{x: 0, y: 0}, {x: 4, y: 2}})
	c.addXErrorBars(styleOf(1), points{{x: 4, y: 1, below: 2, above: 4}})

	// The data area is from 10 to 362 across, and from 178 to 10 upwards.
	svg := drawn(t, c)
	for _, want := range []string{`d="M10.0 178.0L186.0 10.0"`, `d="M98.0 94.0L362.0 94.0M`, ">0</text>", ">8</text>"} {
		if !strings.Contains(svg, want) {
			t.Errorf("want %s in %s", want, svg)
		}
	}
}

func TestAChartOfOnePointOrNoneHasAxes(t *testing.T) {
	for _, data := range []points{nil, {{x: 3, y: 0}}, {{x: 1e18, y: -1e18}}} {
		c := newChart("x", "y")
		c.addMarkers(styleOf(0), "", data)

		svg := drawn(t, c)
		if strings.Contains(svg, "NaN") || strings.Contains(svg, "Inf") || strings.Count(svg, "<text") < 4 {
			t.Errorf("%v is drawn as %s", data, svg)
		}
	}
}

func TestAChartRefusesAPointThatIsNotFinite(t *testing.T) {
	for _, value := range []float64{math.NaN(), math.Inf(1)} {
		c := newChart("size", "time")
		c.addLine(styleOf(0), points{{x: 1, y: value}})

		if _, err := c.figure(""); err == nil {
			t.Errorf("%g was drawn", value)
		}
	}
}

func TestAChartsLongLabelIsSqueezedAndStaysText(t *testing.T) {
	svg := drawn(t, newChart("<script>"+strings.Repeat("字", 50), "y"))

	if strings.Contains(svg, "<script>") || strings.Count(svg, `textLength="364.0"`) != 1 {
		t.Errorf("got %s", svg)
	}
}
