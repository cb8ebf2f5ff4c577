// Package hunt searches a workload's parameters for anomalies.
//
// Simulated annealing climbs towards a higher score, which is the logarithm of a slowdown. A point
// over the threshold is repeated, cut down to the parameters that matter by varying one at a time,
// and its region is skipped from then on.
package hunt

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
)

// CaseDimension is the name of the dimension that chooses the workload's case. No parameter can have it.
const CaseDimension = "--case"

const mostLevels = 24

// Dimension is a parameter and the values that are tried.
type Dimension struct {
	Name    string
	Values  []string
	Ordered bool // they are numbers, in rising order
	Default int
}

// Point has an index into each dimension's values.
type Point []int

func (p Point) with(dimension, value int) Point {
	moved := slices.Clone(p)
	moved[dimension] = value
	return moved
}

// region says, for each dimension, which values are in it.
type region [][]bool

func (r region) holds(p Point) bool {
	for dimension, value := range p {
		if !r[dimension][value] {
			return false
		}
	}
	return true
}

// dimensionOf returns what a parameter's range or choices allow, or narrowed to "LOW:HIGH". A
// parameter that declares neither has no values.
func dimensionOf(p *pluginpb.Param, usual any, narrowed string) (Dimension, error) {
	d := Dimension{Name: p.GetName(), Values: p.GetChoices()}
	fallback, isNumber := numberOf(usual)
	switch {
	case narrowed != "" && !isNumber:
		return d, failure.Usagef("--range %s: it is no number; fix it with --param, or leave it out", d.Name)
	case p.GetType() == pluginpb.ParamType_PARAM_TYPE_BOOL:
		d.Values = []string{"false", "true"}
	case isNumber && (narrowed != "" || (p.Min != nil && p.Max != nil)):
		low, high, err := boundsOf(p, narrowed)
		if err != nil {
			return d, err
		}
		fallback = min(max(fallback, low), high)
		levels := append(levelsBetween(low, high, p.GetType() != pluginpb.ParamType_PARAM_TYPE_FLOAT), fallback)
		slices.Sort(levels)
		for _, level := range slices.Compact(levels) {
			d.Values = append(d.Values, strconv.FormatFloat(level, 'f', -1, 64))
		}
		d.Ordered, usual = true, strconv.FormatFloat(fallback, 'f', -1, 64)
	}
	d.Default = max(0, slices.Index(d.Values, fmt.Sprint(usual)))
	return d, nil
}

func numberOf(value any) (float64, bool) {
	if whole, is := value.(int64); is {
		return float64(whole), true
	}
	number, is := value.(float64)
	return number, is
}

func boundsOf(p *pluginpb.Param, narrowed string) (low, high float64, err error) {
	if narrowed == "" {
		return p.GetMin(), p.GetMax(), nil
	}
	var bounds []float64
	for text := range strings.SplitSeq(narrowed, ":") {
		value, err := host.ParseParam(p, text)
		if err != nil {
			return 0, 0, failure.Usagef("--range %s: %w", p.GetName(), err)
		}
		number, _ := numberOf(value)
		bounds = append(bounds, number)
	}
	if len(bounds) != 2 || bounds[0] > bounds[1] {
		return 0, 0, failure.Usagef("--range %s=%s: give LOW:HIGH, the lower first", p.GetName(), narrowed)
	}
	return bounds[0], bounds[1], nil
}

// levelsBetween takes powers of two across a wide range, since costs follow orders of magnitude, and even steps across a narrow one.
func levelsBetween(low, high float64, whole bool) []float64 {
	levels, least := []float64{low, high}, low
	if whole {
		least = max(low, 1)
	}
	if low >= 0 && least > 0 && high/least >= 16 {
		first, last := math.Ceil(math.Log2(least)), math.Log2(high)
		for power := first; power < last; power += math.Ceil((last - first) / mostLevels) {
			levels = append(levels, math.Exp2(power))
		}
		return levels
	}
	const steps = 16
	for step := 1.0; step < steps; step++ {
		level := low/steps*(steps-step) + high/steps*step
		if whole {
			level = math.Round(level)
		}
		levels = append(levels, level)
	}
	return levels
}
