package trace

import "strings"

// Abbreviate shortens a kernel's name, which a C++ template can make pages long.
// It first leaves out the words that most of PyTorch's kernels share.
func Abbreviate(name string) string {
	const maxRunes = 90

	name = strings.TrimPrefix(name, "void ")
	name = strings.ReplaceAll(name, "at::native::", "")
	name = strings.ReplaceAll(name, "(anonymous namespace)::", "")

	if runes := []rune(name); len(runes) > maxRunes {
		return string(runes[:maxRunes-1]) + "…"
	}

	return name
}
