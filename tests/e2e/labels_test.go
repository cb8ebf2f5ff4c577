package e2e

import (
	"bytes"
	"encoding/csv"
	"slices"
	"strings"
	"testing"

	"golang.org/x/perf/benchfmt"

	"github.com/gorun/gorun/tests/kit"
)

// hostileLabel would be a formula in a spreadsheet, a script in HTML, and markup in Markdown.
const hostileLabel = `=1+1</text></svg><script>document.title="hacked"</script><img src=x> | *a* [b](c)`

// hostileSweep saves a sweep whose second variant has that label, and returns its directory.
func hostileSweep(t *testing.T) string {
	t.Helper()

	dir := t.TempDir()
	succeed(t, nil, kit.Gorun(), "sweep", "combined", "--device", "cpu", "-n", "1,2", "--rounds", "2", "--steps", "3",
		"--out", dir, "--interposer", "none,optimized:as="+hostileLabel)
	return dir
}

func TestLabelsStayText(t *testing.T) {
	t.Parallel()
	dir := hostileSweep(t)

	for format, check := range map[string]func(*testing.T, string){
		"html":      checkLabelInHTML,
		"markdown":  checkLabelInMarkdown,
		"csv":       checkLabelInCSV,
		"benchstat": checkLabelInBenchstat,
	} {
		t.Run(format, func(t *testing.T) {
			check(t, succeed(t, nil, kit.Gorun(), "report", dir, "--format", format).Stdout)
		})
	}
}

func checkLabelInHTML(t *testing.T, page string) {
	if strings.Contains(page, "<script") || strings.Contains(page, "<img") || !strings.Contains(page, "&lt;script") {
		t.Error("the label is missing, or is not escaped")
	}
	if plots := strings.Count(page, "</svg>"); plots != 3 {
		t.Errorf("%d plots, want 3", plots)
	}
}

func checkLabelInMarkdown(t *testing.T, text string) {
	if strings.Contains(text, "<") || !strings.Contains(text, `\| \*a\* \[b\](c) |`) {
		t.Errorf("the label is not escaped:\n%s", text)
	}
}

func checkLabelInCSV(t *testing.T, text string) {
	records, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}

	header, variantRow := records[0], records[2]
	if label := variantRow[slices.Index(header, "interposer")]; label != "'"+hostileLabel {
		t.Errorf("the label is %q, want it behind an apostrophe", label)
	}
}

func checkLabelInBenchstat(t *testing.T, text string) {
	const nameParts, wantResults = 4, 8

	found := 0
	reader := benchfmt.NewReader(strings.NewReader(text), "report")
	for reader.Scan() {
		result, isResult := reader.Result().(*benchfmt.Result)
		if !isResult || bytes.Count(result.Name, []byte("/")) != nameParts {
			t.Errorf("benchstat misreads %v", reader.Result())
		}
		found++
	}

	if found != wantResults {
		t.Errorf("benchstat's reader found %d results, want %d", found, wantResults)
	}
}
