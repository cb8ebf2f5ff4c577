package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// plain keeps text from users and plugins on its line and in its column, and out of the terminal's control.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// pairs writes a map as "a=1 b=2".
func pairs[V any](values map[string]V) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		parts = append(parts, key+"="+valueText(values[key]))
	}
	return strings.Join(parts, " ")
}

func valueText(value any) string {
	if float, isFloat := value.(float64); isFloat { // as whole numbers come back from JSON
		return number(float)
	}
	return fmt.Sprint(value)
}

// inScaleOf writes value with the decimals that give reference four significant digits, so that columns line up.
func inScaleOf(reference, value float64) string {
	decimals := 3
	if reference > 0 {
		decimals = min(max(3-int(math.Floor(math.Log10(reference))), 0), 9)
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
