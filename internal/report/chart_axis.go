package report

import (
	"math"
	"strconv"
)

const maxTicks = 7

// axis is a linear scale. Its range is empty until something is included.
type axis struct {
	label    string
	min, max float64
	ticks    []tick // nil for round numbers
	hidden   bool
}

type tick struct {
	value float64
	label string
}

func newAxis(label string) axis {
	return axis{label: elide(label, maxLabelLength), min: math.Inf(1), max: math.Inf(-1)}
}

func (a *axis) include(value float64) {
	a.min = min(a.min, value)
	a.max = max(a.max, value)
}

// complete gives the axis a range that has a length, and ticks if it shows any.
func (a *axis) complete() {
	if a.min > a.max {
		a.include(0)
	}

	if a.min == a.max {
		margin := max(1, math.Abs(a.min)/10)
		a.min -= margin
		a.max += margin
	}

	if a.ticks == nil && !a.hidden {
		a.ticks = roundTicks(a.min, a.max)
	}
}

// position returns where a value lies on a line that has the axis's minimum at from, and its maximum at to.
func (a *axis) position(value, from, to float64) float64 {
	return from + (to-from)*(value-a.min)/(a.max-a.min)
}

// roundTicks puts ticks at multiples of 1, 2 or 5 times a power of ten.
func roundTicks(low, high float64) []tick {
	powerOfTen := math.Pow(10, math.Floor(math.Log10((high-low)/maxTicks)))

	var step float64
	for _, factor := range []float64{1, 2, 5, 10} {
		step = factor * powerOfTen
		if (high-low)/step <= maxTicks {
			break
		}
	}

	var ticks []tick
	for i := range maxTicks + 1 {
		value := (math.Ceil(low/step) + float64(i)) * step
		if value <= high {
			ticks = append(ticks, tick{value: value, label: strconv.FormatFloat(value, 'g', 6, 64)})
		}
	}
	return ticks
}
