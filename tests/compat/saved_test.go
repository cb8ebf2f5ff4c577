package compat

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/measure/results"
)

const savedDir = "testdata/saved/"

// lostValues describes each value in a released document that is absent from today's, or differs there.
func lostValues(path string, released, today any) []string {
	var lost []string
	switch released := released.(type) {
	case map[string]any:
		object, _ := today.(map[string]any)
		for key, member := range released {
			lost = append(lost, lostValues(path+"."+key, member, object[key])...)
		}
	case []any:
		list, isList := today.([]any)
		if !isList || len(list) != len(released) {
			return []string{fmt.Sprintf("%s had %d elements, and is now %v", path, len(released), today)}
		}
		for i, element := range released {
			lost = append(lost, lostValues(fmt.Sprintf("%s[%d]", path, i), element, list[i])...)
		}
	default:
		if !sameScalar(released, today) {
			lost = append(lost, fmt.Sprintf("%s was %v, and is now %v", path, released, today))
		}
	}
	return lost
}

// sameScalar allows for rounding, since statistics are computed afresh from the saved trials.
func sameScalar(released, today any) bool {
	const tolerance = 1e-6

	was, wasNumber := released.(float64)
	is, isNumber := today.(float64)
	if wasNumber && isNumber {
		return math.Abs(is-was) <= tolerance*math.Abs(was)
	}
	return released == today
}

func checkNothingLost(t *testing.T, released, today any) {
	t.Helper()

	for _, loss := range lostValues("", released, today) {
		t.Error(loss)
	}
}

func TestLostValuesFindsEachKindOfLoss(t *testing.T) {
	const document = `{"a": 1, "b": [{"c": "x"}], "d": false}`

	for today, want := range map[string]int{
		`{"a": 1, "b": [{"c": "x", "new": 2}], "d": false, "e": 0}`: 0,
		`{"a": 1.01, "b": [{"c": "x"}], "d": false}`:                1,
		`{"a": 1, "b": [], "d": false}`:                             1,
		`{"a": "1", "b": [{}]}`:                                     3,
	} {
		if lost := lostValues("", decode(t, document), decode(t, today)); len(lost) != want {
			t.Errorf("%s: found %q, want %d losses", today, lost, want)
		}
	}
}

// checkRoundTrip reads each file that matches into a T, and checks that writing it again loses nothing.
func checkRoundTrip[T any](t *testing.T, pattern string) {
	paths, _ := filepath.Glob(savedDir + pattern)
	if len(paths) == 0 {
		t.Fatalf("no saved file matches %s", pattern)
	}

	for _, path := range paths {
		t.Run(strings.TrimPrefix(path, savedDir), func(t *testing.T) {
			text := readFile(t, path)

			var value T
			if err := json.Unmarshal([]byte(text), &value); err != nil {
				t.Fatal(err)
			}
			rewritten, err := json.Marshal(value)
			if err != nil {
				t.Fatal(err)
			}
			checkNothingLost(t, decode(t, text), decode(t, string(rewritten)))
		})
	}
}

func TestSavedResultsAndTrialsAreReadWhole(t *testing.T) {
	checkRoundTrip[results.Result](t, "result.json")
	checkRoundTrip[results.Result](t, "collectives.json")
	checkRoundTrip[results.Manifest](t, "*/sweep.json")
	checkRoundTrip[results.Trial](t, "*/trials/*.json")
}

func TestSavedIsolationsAndHuntsAreReportedWhole(t *testing.T) {
	t.Parallel()

	for _, name := range []string{"isolate.json", "hunt.json"} {
		t.Run(name, func(t *testing.T) {
			saved := decode(t, readFile(t, savedDir+name))
			checkNothingLost(t, saved, decode(t, gorun(t, "report", savedDir+name, "--json")))
		})
	}
}

func TestSavedSweepsGiveTheReleasedAnswers(t *testing.T) {
	t.Parallel()

	for _, name := range []string{"sweep", "program-sweep"} {
		t.Run(name, func(t *testing.T) {
			answer := decode(t, readFile(t, savedDir+name+".report.json")).(map[string]any)
			delete(answer, "warnings") // their wording is for people
			checkNothingLost(t, answer, decode(t, gorun(t, "report", savedDir+name, "--json")))

			releasedColumns, _, _ := strings.Cut(readFile(t, savedDir+name+".report.csv"), "\n")
			columns, _, _ := strings.Cut(gorun(t, "report", savedDir+name, "--format", "csv"), "\n")
			if !strings.HasPrefix(columns+",", releasedColumns+",") {
				t.Errorf("the CSV's columns were\n%s\nand are now\n%s", releasedColumns, columns)
			}
		})
	}
}

func TestSavedFilesRenderInEveryReleasedFormat(t *testing.T) {
	t.Parallel()

	for _, saved := range []struct{ name, formats, mentions string }{
		{"sweep", "text markdown csv benchstat html", "optimized"},
		{"program-sweep", "text markdown csv benchstat html", "second"},
		{"isolate.json", "text html", "launches"},
		{"hunt.json", "text html", "alloc"},
	} {
		for format := range strings.FieldsSeq(saved.formats) {
			report := gorun(t, "report", savedDir+saved.name, "--format", format)
			if !strings.Contains(report, saved.mentions) {
				t.Errorf("%s as %s does not mention %q:\n%s", saved.name, format, saved.mentions, report)
			}
		}
	}
}

func TestAReleasedSweepResumes(t *testing.T) {
	t.Parallel()

	dir := filepath.Join(t.TempDir(), "sweep")
	if err := os.CopyFS(dir, os.DirFS(savedDir+"program-sweep")); err != nil {
		t.Fatal(err)
	}
	answer := decode(t, gorun(t, "sweep", "--resume", dir, "--rounds", "3", "--json")).(map[string]any)

	if answer["trials"] != 6.0 {
		t.Errorf("%v trials after a third round of two variants, want 6", answer["trials"])
	}
	const firstTrial = "/trials/round000-cell000-variant0.json"
	if readFile(t, dir+firstTrial) != readFile(t, savedDir+"program-sweep"+firstTrial) {
		t.Error("a finished trial was run again")
	}
}
