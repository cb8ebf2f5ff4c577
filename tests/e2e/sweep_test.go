package e2e

import (
	"bytes"
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/perf/benchfmt"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/tests/kit"
)

func TestAKilledSweepResumesWithoutLosingATrial(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "runs")
	args := []string{"sweep", "kernel-storm", "--device", "cpu", "--case", "argmin", "--rounds", "12", "--duration", "50ms", "--out", dir}
	b := startGorun(t, args...)
	eventually(t, "two rounds are saved", func() bool {
		files, _ := filepath.Glob(dir + "/trials/*.json")
		return len(files) >= 4
	})
	if output := kit.Run(nil, kit.Gorun(), "sweep", "--resume", dir); output.Status != 2 || !strings.Contains(output.Stderr, "another sweep is writing") {
		t.Errorf("beside a running sweep: %+v", output)
	}
	_ = b.Process.Kill()
	_ = b.Wait()
	first := filepath.Join(dir, "trials", "round000-cell000-variant1.json")
	before, _ := os.ReadFile(first)

	summary, err := kit.Decode[results.Summary](append(args, "--resume", "--json")...)
	after, _ := os.ReadFile(first)
	if err != nil || len(summary.Comparisons[0].RoundRatios) != 12 || len(before) == 0 || !bytes.Equal(before, after) {
		t.Errorf("%v: %+v", err, summary)
	}
}

func TestASweepSurvivesAFullDisk(t *testing.T) {
	t.Parallel()
	namespace := []string{"unshare", "--map-root-user", "--mount", "sh", "-c"}
	if kit.Run(nil, append(namespace, "true")...).Status != 0 {
		t.Skip("needs a mount namespace")
	}
	output := succeed(t, []string{"GORUN=" + kit.Gorun(), "DISK=" + t.TempDir()}, append(namespace, `set -e
		mount -t tmpfs -o size=48k none "$DISK"
		set -- sweep kernel-storm --device cpu --case argmin --rounds 10 --steps 3 --out "$DISK/runs"
		if "$GORUN" "$@"; then exit 9; fi
		mount -o remount,size=4m none "$DISK"
		"$GORUN" "$@" --resume`)...)
	if !strings.Contains(output.Stderr, "no space left on device") || strings.Contains(output.Stderr, "gorun: 0 trials are saved") || strings.Contains(output.Stdout, "warning") {
		t.Errorf("%+v", output)
	}
}

func TestVariantsAreShuffledAndPinnedAlike(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "log")
	succeed(t, nil, kit.Gorun(), "sweep", "--seed", "1", "--rounds", "8", "-n", "2", "--out", t.TempDir(), "--", "sh", "-c",
		`[ $RANK = 0 ] || echo "${LD_PRELOAD:+ours} $(grep Cpus_allowed_list /proc/self/status)" >> "$0"`, log)
	text, _ := os.ReadFile(log)
	firsts, bindings := map[string]bool{}, map[string]bool{}
	for i, line := range slices.Collect(strings.Lines(string(text))) {
		variant, binding, _ := strings.Cut(line, " ")
		if bindings[binding] = true; i%2 == 0 {
			firsts[variant] = true
		}
	}
	if len(firsts) != 2 || len(bindings) != 1 {
		t.Errorf("%s", text)
	}
}

const hostileLabel = `=1+1</text></svg><script>document.title="hacked"</script><img src=x> | *a* [b](c)`

func hostileSweep(t *testing.T) (dir string) {
	t.Helper()
	dir = t.TempDir()
	succeed(t, nil, kit.Gorun(), "sweep", "combined", "--device", "cpu", "-n", "1,2", "--rounds", "2", "--steps", "3", "--out", dir,
		"--interposer", "none,optimized:as="+hostileLabel)
	return dir
}

func TestLabelsStayText(t *testing.T) {
	t.Parallel()
	dir := hostileSweep(t)
	render := func(format string) string {
		return succeed(t, nil, kit.Gorun(), "report", dir, "--format", format).Stdout
	}
	if page := render("html"); strings.Contains(page, "<script") || strings.Contains(page, "<img") || strings.Count(page, "</svg>") != 4 {
		t.Errorf("HTML with %d plots", strings.Count(page, "</svg>"))
	}
	if text := render("markdown"); strings.Contains(text, "<") || !strings.Contains(text, `\| \*a\* \[b\](c) |`) {
		t.Error(text)
	}
	if records, err := csv.NewReader(strings.NewReader(render("csv"))).ReadAll(); err != nil || records[2][slices.Index(records[0], "interposer")] != "'"+hostileLabel {
		t.Errorf("%v: %q", err, records)
	}
	lines := 0
	for reader := benchfmt.NewReader(strings.NewReader(render("benchstat")), "report"); reader.Scan(); lines++ {
		if result, isResult := reader.Result().(*benchfmt.Result); !isResult || bytes.Count(result.Name, []byte("/")) != 4 {
			t.Errorf("%v", reader.Result())
		}
	}
	if lines != 8 {
		t.Errorf("benchstat's reader found %d results", lines)
	}
}
