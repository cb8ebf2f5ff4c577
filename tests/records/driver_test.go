package records

import (
	"debug/elf"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

const symbolsMarker = "<!-- `make records` writes the rest of this page. -->\n"

func TestThePageListsTheCPUDriversSymbols(t *testing.T) {
	const page = "docs/cpu-driver.md"

	text, _, _ := strings.Cut(read(t, page), symbolsMarker)
	text += symbolsMarker
	for _, library := range []string{"libcuda.so.1", "libnvidia-ml.so.1"} {
		names := foldPerThreadVariants(exportedFunctions(t, kit.Path("lib/gorun/cpu/"+library)))
		text += fmt.Sprintf("\n### %s\n\n```text\n%s```\n", library, wrap(names))
	}
	checkOrUpdate(t, page, text)
}

// exportedFunctions returns the CUDA and NVML functions that a library defines, in order.
func exportedFunctions(t *testing.T, path string) []string {
	file, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()

	symbols, err := file.DynamicSymbols()
	if err != nil {
		t.Fatal(err)
	}

	var names []string
	for _, symbol := range symbols {
		isDriverAPI := strings.HasPrefix(symbol.Name, "cu") || strings.HasPrefix(symbol.Name, "nvml")
		if isDriverAPI && symbol.Section != elf.SHN_UNDEF {
			names = append(names, symbol.Name)
		}
	}
	slices.Sort(names)
	return names
}

// foldPerThreadVariants lists a function and its variant for per-thread default streams as one name with a star.
func foldPerThreadVariants(names []string) []string {
	var folded []string
	for _, name := range names {
		if strings.HasSuffix(name, "_ptsz") || strings.HasSuffix(name, "_ptds") {
			continue
		}

		if slices.Contains(names, name+"_ptsz") || slices.Contains(names, name+"_ptds") {
			name += "*"
		}
		folded = append(folded, name)
	}
	return folded
}

func wrap(words []string) string {
	const width = 120

	var text, line string
	for _, word := range words {
		if len(line)+len(word) > width {
			text += strings.TrimSpace(line) + "\n"
			line = ""
		}
		line += word + " "
	}
	return text + strings.TrimSpace(line) + "\n"
}
