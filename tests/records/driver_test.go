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
		text += fmt.Sprintf("\n### %s\n\n```text\n%s```\n", library, wrap(exportsOf(t, kit.Path("lib/gorun/cpu/"+library))))
	}
	checkOrUpdate(t, page, text)
}

// exportsOf lists the functions, with a star in place of a _ptsz twin.
func exportsOf(t *testing.T, path string) (names []string) {
	file, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	if err != nil {
		t.Fatal(err)
	}
	for _, symbol := range symbols {
		if symbol.Section != elf.SHN_UNDEF && (strings.HasPrefix(symbol.Name, "cu") || strings.HasPrefix(symbol.Name, "nvml")) {
			names = append(names, symbol.Name)
		}
	}
	slices.Sort(names)
	for i := 0; i < len(names); i++ {
		if twin := slices.Index(names, names[i]+"_ptsz"); twin >= 0 {
			names[i] += "*"
			names = slices.Delete(names, twin, twin+1)
		}
	}
	return names
}

func wrap(words []string) string {
	const width = 120
	var text, line string
	for _, word := range words {
		if len(line)+len(word) > width {
			text, line = text+strings.TrimSpace(line)+"\n", ""
		}
		line += word + " "
	}
	return text + strings.TrimSpace(line) + "\n"
}
