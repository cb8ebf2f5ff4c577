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

const (
	// A range whose ends differ by wideRange times or more is tried at no more than maxPowers powers of two.
	wideRange = 16
	maxPowers = 24
	// A narrower range is cut into evenSteps.
	evenSteps = 16
)

// Dimension is a parameter, and the values of it that are tried.
type Dimension struct {
	Name   string
	Values []string
	// Ordered says that the values are numbers, in rising order.
	Ordered bool
	// Default is an index into Values.
	Default int
}

// Point has an index into each dimension's values.
type Point []int

// with returns a copy of the point, moved along one dimension.
func (p Point) with(dimension, value int) Point {
	moved := slices.Clone(p)
	moved[dimension] = value

	return moved
}

// region says, for each value of each dimension, whether it is inside.
type region [][]bool

func (r region) contains(p Point) bool {
	for dimension, value := range p {
		if !r[dimension][value] {
			return false
		}
	}

	return true
}

// dimensionOf returns the values that a parameter's range or choices allow. userRange, if not empty,
// is LOW:HIGH and replaces the range. A parameter with no range and no choices has no values.
func dimensionOf(param *pluginpb.Param, defaultValue any, userRange string) (Dimension, error) {
	defaultNumber, isNumber := asNumber(defaultValue)
	if userRange != "" && !isNumber {
		return Dimension{}, failure.Usagef(
			"--range %s: it is not a number; fix it with --param, or leave it out", param.GetName())
	}

	hasRange := userRange != "" || (param.Min != nil && param.Max != nil)
	if isNumber && hasRange {
		return numericDimension(param, defaultNumber, userRange)
	}

	values := param.GetChoices()
	if param.GetType() == pluginpb.ParamType_PARAM_TYPE_BOOL {
		values = []string{"false", "true"}
	}

	return Dimension{
		Name:    param.GetName(),
		Values:  values,
		Default: max(0, slices.Index(values, fmt.Sprint(defaultValue))),
	}, nil
}

// numericDimension spreads values over a parameter's range. The default, moved into the range if
// need be, is always one of them.
func numericDimension(param *pluginpb.Param, defaultValue float64, userRange string) (Dimension, error) {
	low, high, err := boundsOf(param, userRange)
	if err != nil {
		return Dimension{}, err
	}

	defaultValue = min(max(defaultValue, low), high)
	isWhole := param.GetType() != pluginpb.ParamType_PARAM_TYPE_FLOAT

	levels := append(levelsBetween(low, high, isWhole), defaultValue)
	slices.Sort(levels)
	levels = slices.Compact(levels)

	dimension := Dimension{Name: param.GetName(), Ordered: true, Default: slices.Index(levels, defaultValue)}
	for _, level := range levels {
		dimension.Values = append(dimension.Values, strconv.FormatFloat(level, 'f', -1, 64))
	}

	return dimension, nil
}

func asNumber(value any) (number float64, isNumber bool) {
	switch value := value.(type) {
	case int64:
		return float64(value), true
	case float64:
		return value, true
	default:
		return 0, false
	}
}

// boundsOf returns the ends of the user's range, or else of the parameter's own.
func boundsOf(param *pluginpb.Param, userRange string) (low, high float64, err error) {
	if userRange == "" {
		return param.GetMin(), param.GetMax(), nil
	}

	var bounds []float64

	for text := range strings.SplitSeq(userRange, ":") {
		value, err := host.ParseParam(param, text)
		if err != nil {
			return 0, 0, failure.Usagef("--range %s: %w", param.GetName(), err)
		}

		number, _ := asNumber(value)
		bounds = append(bounds, number)
	}

	if len(bounds) != 2 || bounds[0] > bounds[1] {
		return 0, 0, failure.Usagef("--range %s=%s: give LOW:HIGH, the lower first", param.GetName(), userRange)
	}

	return bounds[0], bounds[1], nil
}

// levelsBetween returns the ends of a range and values between them, in no order. Across a wide
// range they are powers of two, since costs follow orders of magnitude.
func levelsBetween(low, high float64, isWhole bool) []float64 {
	levels := []float64{low, high}

	leastPositive := low
	if isWhole {
		leastPositive = max(low, 1)
	}

	if isWide := low >= 0 && leastPositive > 0 && high/leastPositive >= wideRange; isWide {
		first := math.Ceil(math.Log2(leastPositive))
		last := math.Log2(high)
		stride := math.Ceil((last - first) / maxPowers)

		for power := first; power < last; power += stride {
			levels = append(levels, math.Exp2(power))
		}

		return levels
	}

	for step := 1.0; step < evenSteps; step++ {
		level := low/evenSteps*(evenSteps-step) + high/evenSteps*step // high-low could overflow
		if isWhole {
			level = math.Round(level)
		}

		levels = append(levels, level)
	}

	return levels
}
