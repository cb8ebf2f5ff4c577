package trace

import (
	"strings"
)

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
