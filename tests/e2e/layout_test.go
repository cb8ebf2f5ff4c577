package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// layoutScript prints a line for each frame: its faults, or "fits".
const layoutScript = `<script>
function faultsOf(page) {
  const faults = [];
  const overflows = element => element.scrollWidth > element.clientWidth + 1;

  if (!page.querySelector('h1 + .conclusion')?.textContent.endsWith('.')) faults.push('no conclusion');
  if (overflows(page.documentElement)) faults.push('the page scrolls sideways');
  for (const table of page.querySelectorAll('table')) {
    if (overflows(table.parentElement)) faults.push('a table is cut off');
  }

  for (const label of page.querySelectorAll('svg text')) {
    const box = label.getBoundingClientRect();
    const frame = label.closest('svg').getBoundingClientRect();
    // A label's box includes line spacing, which may stick out unseen.
    const isInside = box.left >= frame.left - 1 && box.right <= frame.right + 1 &&
                     box.top >= frame.top - 4 && box.bottom <= frame.bottom + 4;
    if (!isInside) faults.push('the label ' + label.textContent + ' is clipped');

    const next = label.nextElementSibling;
    const nextBox = next?.tagName === 'text' && next.getBoundingClientRect();
    const overlaps = nextBox && nextBox.y === box.y && nextBox.left > box.left && nextBox.left < box.right;
    if (overlaps) faults.push('the label ' + label.textContent + ' runs into the next');
  }
  return faults;
}

onload = () => {
  for (const frame of document.querySelectorAll('iframe')) {
    const verdict = faultsOf(frame.contentDocument).join('; ') || 'fits';
    document.body.append('\nLAYOUT ' + frame.title + ': ' + verdict + '\n');
  }
};
</script>`

func TestEveryKindOfReportFitsAWideAndANarrowWindow(t *testing.T) {
	t.Parallel()

	dir := t.TempDir()
	saved := func(name string) string { return kit.Path("tests/compat/testdata/saved/" + name) }

	commands := map[string][]string{
		"sweep":         {"report", saved("sweep")},
		"program-sweep": {"report", saved("program-sweep")},
		"isolate":       {"report", saved("isolate.json")},
		"hunt":          {"report", saved("hunt.json")},
		"trace-summary": {"trace", "summary", saved("trace")},
		"trace-diff":    {"trace", "diff", saved("trace"), saved("trace")},
		"fit":           {"fit", saved("collectives.json")},
	}
	widths := []int{1100, 375}
	frames := layoutScript

	for name, args := range commands {
		page := filepath.Join(dir, name+".html")
		succeed(t, nil, slices.Concat([]string{kit.Gorun()}, args, []string{"--out", page})...)

		for _, width := range widths {
			frames += fmt.Sprintf(`<iframe src="%s.html" width=%d title="%[1]s at %[2]d px"></iframe>`, name, width)
		}
	}

	dom := renderedDOM(t, saveAs(t, dir, "frames.html", frames))

	verdicts := regexp.MustCompile(`(?m)^LAYOUT (.*?): (.*)$`).FindAllStringSubmatch(dom, -1)
	if len(verdicts) != len(commands)*len(widths) {
		t.Fatalf("want a verdict on each frame: %s", dom)
	}

	for _, verdict := range verdicts {
		if verdict[2] != "fits" {
			t.Errorf("%s: %s", verdict[1], verdict[2])
		}
	}
}
