package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/units"
)

const (
	significantDigits = 4
	maxDecimals       = 9
)

// formatNumber writes a number exactly, and without an exponent.
func formatNumber(value float64) string {
	return strconv.FormatFloat(value, 'f', -1, 64)
}

// formatRounded writes a number with four significant digits, and without an exponent.
func formatRounded(value float64) string {
	return formatLike(value, value)
}

// formatLike writes value with as many decimals as give reference four significant digits, so that related figures
// line up.
func formatLike(reference, value float64) string {
	decimals := significantDigits - 1
	if reference != 0 {
		decimals -= int(math.Floor(math.Log10(math.Abs(reference))))
	}
	return strconv.FormatFloat(value, 'f', min(max(decimals, 0), maxDecimals), 64)
}

func formatPercent(percent float64) string {
	return fmt.Sprintf("%.1f%%", percent)
}

// formatOverhead writes a ratio of times as a signed percentage: 1.05 is "+5.0%".
func formatOverhead(ratio float64) string {
	return fmt.Sprintf("%+.1f%%", 100*(ratio-1))
}

func formatOverheadInterval(interval [2]float64) string {
	return formatOverhead(interval[0]) + " to " + formatOverhead(interval[1])
}

// formatPairs writes a map as "a=1 b=2".
func formatPairs[V any](values map[string]V) string {
	var pairs []string
	for _, key := range sortedKeys(values) {
		pairs = append(pairs, key+"="+formatValue(values[key]))
	}
	return strings.Join(pairs, " ")
}

// formatValue writes a parameter's value. An integer that was read from JSON is a float64, which fmt would write with
// an exponent.
func formatValue(value any) string {
	if number, isFloat := value.(float64); isFloat {
		return formatNumber(number)
	}
	return fmt.Sprint(value)
}

// formatLimits writes a job's limits as "memory 4 GiB, compute 25%, burst", or nothing if it has none.
func formatLimits(memoryBytes int64, computePercent int, sharing results.Sharing) string {
	var limits []string
	if memoryBytes != 0 {
		limits = append(limits, "memory "+units.FormatSize(memoryBytes))
	}
	if computePercent != 0 {
		limits = append(limits, fmt.Sprintf("compute %d%%", computePercent))
	}
	return strings.Join(append(limits, sharing.Words()...), ", ")
}

// describeInterposer says in one line what a run was under.
func describeInterposer(interposer results.Interposer) string {
	parts := []string{interposer.Label}
	if interposer.Label != interposer.Name {
		parts[0] += " (" + interposer.Name + ")"
	}
	if interposer.Model {
		parts = append(parts, "a model")
	}
	if interposer.Loaded {
		parts = append(parts, "loaded in every rank")
	}
	if interposer.Intercepts != nil && !*interposer.Intercepts {
		parts = append(parts, "INTERCEPTS NOTHING")
	}
	parts = append(parts, formatLimits(interposer.MemoryBytes, interposer.ComputePercent, interposer.Sharing))
	return joinNonEmpty(", ", parts...)
}

// interposerLabel marks the label of a model, so that its figures are not taken for the real interposer's.
func interposerLabel(label string, isModel bool) string {
	if isModel && !strings.Contains(label, "model") {
		return label + " (model)"
	}
	return label
}

func joinNonEmpty(separator string, parts ...string) string {
	nonEmpty := slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" })
	return strings.Join(nonEmpty, separator)
}

func sortedKeys[V any](values map[string]V) []string {
	return slices.Sorted(maps.Keys(values))
}

// keysStartingWith returns a map's keys: those of first that it has, in that order, and then the rest sorted.
func keysStartingWith[V any](values map[string]V, first ...string) []string {
	var keys []string
	for _, key := range first {
		if _, has := values[key]; has {
			keys = append(keys, key)
		}
	}
	for _, key := range sortedKeys(values) {
		if !slices.Contains(first, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// elide shortens a label for a drawing, by replacing its middle with an ellipsis.
func elide(label string, maxLength int) string {
	runes := []rune(printable(label))
	if len(runes) <= maxLength {
		return string(runes)
	}

	kept := (maxLength - 1) / 2
	return string(runes[:kept]) + "…" + string(runes[len(runes)-kept:])
}
