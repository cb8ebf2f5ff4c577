package archive

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/measure/results"
)

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestLoadFileNeverReadsAMissingFigureAsZero(t *testing.T) {
	const (
		isolation = `{"schema": 1, "victims": ["v"], `
		hunt      = `{"schema": 1, "searched": ["n"], `
	)
	tests := []struct{ text, want string }{
		{`null`, `it has no "schema"`},
		{`{"schema": 1, "workload": "combined", "params": {"batch": 256}}`, "is not what `gorun isolate --out`"},
		{`{"schema": null}`, `it has no "schema"`},
		{isolation + `"pairings": [{"p99": {"kept": null}}]}`, ".pairings[0].p99.kept is null"},
		{isolation + `"pairings": [{"p99": {"kept": 1}}]}`, `.pairings[0] has no positive "kept"`},
		{isolation + `"promises": [{"limit": "memory", "got": null}]}`, ".promises[0].got is null"},
		{hunt + `"findings": [{"ratio": null}]}`, ".findings[0].ratio is null"},
		{hunt + `"findings": [{}]}`, `.findings[0] has no positive "ratio"`},
	}

	path := filepath.Join(t.TempDir(), "result.json")
	for _, test := range tests {
		writeFile(t, path, test.text)
		if _, err := LoadFile(path); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", test.text, err, test.want)
		}
	}
}

func TestLoadLeavesOutADamagedTrial(t *testing.T) {
	dir, err := Lock(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()

	manifest := results.Manifest{
		Schema:   results.Schema,
		Variants: make([]results.Interposer, 2),
		Cells:    make([]results.Cell, 1),
	}
	if err := dir.SaveManifest(manifest); err != nil {
		t.Fatal(err)
	}
	if err := dir.SaveTrial(results.Trial{Schema: results.Schema, Values: map[string][]float64{"a": {1}}}); err != nil {
		t.Fatal(err)
	}
	damaged := filepath.Join(dir.Path, trialFile(results.Trial{Variant: 1}))
	writeFile(t, damaged, `{"schema": 1, "variant": 1, "result": {"cases": [{"counters": {"launches": null}}]}}`)

	sweep, err := Load(dir.Path)
	if err != nil {
		t.Fatal(err)
	}
	if len(sweep.Trials) != 1 {
		t.Errorf("loaded %d trials, want 1", len(sweep.Trials))
	}
	if len(sweep.Damaged) != 1 || !strings.Contains(sweep.Damaged[0], ".counters.launches is null") {
		t.Errorf("damaged: %q", sweep.Damaged)
	}
}
