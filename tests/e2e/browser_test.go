package e2e

import (
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

const hostileName = `</title></svg><script>document.title="hacked"</script><img src=x>`

func saveAs(t *testing.T, dir, name, text string) (path string) {
	t.Helper()
	path = filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// renderedDOM returns a page's DOM once Chromium has loaded it.
func renderedDOM(t *testing.T, page string) string {
	t.Helper()

	browser, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("needs chromium")
	}

	argv := []string{
		browser, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + t.TempDir(),
		"--allow-file-access-from-files", "--dump-dom", "file://" + page,
	}
	if os.Geteuid() == 0 {
		argv = append(argv, "--no-sandbox")
	}

	return succeed(t, nil, argv...).Stdout
}

// evaluateIn returns the DOM of a frame that holds "FOUND" and the expression's value, where d is the page as Chromium
// laid it out.
func evaluateIn(t *testing.T, page, expression string) string {
	t.Helper()

	script := `const d = f.contentDocument; document.body.append('FOUND ' + ` + expression + `)`
	frame := fmt.Sprintf(`<iframe id=f src=%q width=1200 onload="%s"></iframe>`,
		filepath.Base(page), html.EscapeString(script))

	return renderedDOM(t, saveAs(t, filepath.Dir(page), "frame.html", frame))
}

func TestIsolationHeatMapsInABrowser(t *testing.T) {
	t.Parallel()

	const result = `{"schema": 1, "variants": [{"name": "x", "label": %q}], "victims": [%[1]q], "neighbours": ["n"],
		"pairings": [{"interposer": %[1]q, "victim": %[1]q, "neighbour": "n",
			"throughput": {"kept": 0.25, "failed": true}, "p99": {"kept": 1}}]}`

	dir := t.TempDir()
	page := filepath.Join(dir, "page.html")
	saved := saveAs(t, dir, "result.json", fmt.Sprintf(result, hostileName))
	succeed(t, nil, kit.Gorun(), "report", saved, "--out", page)

	dom := evaluateIn(t, page, `[
		d.querySelectorAll('script, img').length,
		d.querySelector('.heat [font-weight]').textContent,
		...[...d.querySelectorAll('.heat rect')].map(r => f.contentWindow.getComputedStyle(r).fill),
	].join(';')`)

	const want = "FOUND 0;0.25!;rgb(241, 142, 126);rgb(255, 255, 255)"
	if !strings.Contains(dom, want) {
		t.Errorf("want %s in %s", want, dom)
	}
}

// countPlots is an expression for the number of plots that the page draws.
const countPlots = `[...d.querySelectorAll('svg')]
	.filter(s => s.getBoundingClientRect().height > 50 && s.querySelector('path')).length`

func TestTraceAndFitPagesInABrowser(t *testing.T) {
	t.Parallel()

	const (
		trace = `{"traceEvents": [
			{"cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": 12, "dur": 5, "args": {"correlation": 1}},
			{"cat": "kernel", "name": %q, "ts": 10, "dur": %d, "args": {"stream": 7, "correlation": 1}}]}`
		table = "1000 250 float none 0 6.00 0.17 0.17 0\n100000 25000 float none 0 105.0 0.95 0.95 0\n"
	)

	dir := t.TempDir()
	a := saveAs(t, dir, "a.json", fmt.Sprintf(trace, hostileName, 50))
	b := saveAs(t, dir, "b.json", fmt.Sprintf(trace, hostileName, 90))
	log := saveAs(t, dir, "<img src=x>.log", table)

	for want, args := range map[string][]string{
		"Where the time goes;2;2":             {"trace", "summary", a},
		"What changed between two traces;0;0": {"trace", "diff", a, b},
		"Latency and bandwidth;2;0":           {"fit", log},
	} {
		page := filepath.Join(dir, "page.html")
		succeed(t, nil, append(append([]string{kit.Gorun()}, args...), "--out", page)...)

		dom := evaluateIn(t, page, `[
			d.title,
			`+countPlots+`,
			[...d.querySelectorAll('rect')]
				.filter(r => r.getBoundingClientRect().width > 900 && r.textContent.includes('<img src=x>')).length,
			d.querySelectorAll('script, img, [src], [href]').length,
			d.documentElement.scrollWidth <= 1200,
			d.body.innerText.includes('<img src=x>'),
		].join(';')`)
		if !strings.Contains(dom, "FOUND gorun: "+want+";0;true;true") {
			t.Errorf("want %s: %s", want, dom)
		}
	}
}

func TestTheHTMLReportInABrowser(t *testing.T) {
	t.Parallel()

	dir := hostileSweep(t)
	page := filepath.Join(dir, "report.html")
	succeed(t, nil, kit.Gorun(), "report", dir, "--out", page)

	dom := evaluateIn(t, page, `[
		d.title,
		`+countPlots+`,
		d.querySelectorAll('tbody tr').length,
		d.querySelectorAll('script, img, [src], [href]').length,
		d.documentElement.scrollWidth <= 1200,
		d.querySelector('tbody').textContent.includes('<img src=x>'),
	].join(';')`)
	if !strings.Contains(dom, "FOUND gorun: What each interposer costs;3;4;0;true;true") {
		t.Error(dom)
	}
}
