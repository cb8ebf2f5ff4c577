package kit

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// LineWith returns "name.py:12" for the first line of a file, in the checkout or the GPU kit, that holds the text.
// If there is none, it returns words that no report has.
func LineWith(file, text string) string {
	source, err := os.ReadFile(Path(file))

	index := slices.IndexFunc(strings.Split(string(source), "\n"), func(line string) bool {
		return strings.Contains(line, text)
	})
	if index < 0 {
		return fmt.Sprintf("<no line of %s has %q: %v>", file, text, err)
	}

	return fmt.Sprintf("%s:%d", filepath.Base(file), index+1)
}
