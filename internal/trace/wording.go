package trace

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// FormatTime writes microseconds to three digits, in the unit that suits them.
func FormatTime(us float64) string {
	value, unit := us, "µs"
	switch size := math.Abs(us); {
	case size == 0:
		return "0"
	case size >= 999.5e3:
		value, unit = us/1e6, "s"
	case size >= 999.5:
		value, unit = us/1e3, "ms"
	case size < 0.9995:
		return fmt.Sprintf("%.0f ns", us*1e3)
	}
	return strconv.FormatFloat(value, 'f', max(0, 2-int(math.Log10(math.Abs(value)*1.0005))), 64) + " " + unit
}

// Abbreviate shortens a name, since C++ templates run to pages. It first leaves out what most of PyTorch's kernels share.
func Abbreviate(name string) string {
	const longest = 90
	name = strings.TrimPrefix(name, "void ")
	for _, common := range []string{"at::native::", "(anonymous namespace)::"} {
		name = strings.ReplaceAll(name, common, "")
	}
	if runes := []rune(name); len(runes) > longest {
		return string(runes[:longest-1]) + "…"
	}
	return name
}
