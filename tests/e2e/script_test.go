// Package e2e tests the built gorun as its users run it, on the CPU driver.
//
// Most tests are the scripts in testdata, which read like the manual. They have testscript's commands, and `exits`,
// `refuses` and `json` from this file. Tests that need signals or several nodes are in Go.
package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/gorun/gorun/tests/kit"
)

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:   "testdata",
		Setup: setUpScript,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":   exits,
			"json":    jsonMatches,
			"refuses": refuses,
		},
	})
}

func setUpScript(env *testscript.Env) error {
	env.Setenv("PATH", filepath.Dir(kit.Gorun())+":"+os.Getenv("PATH"))
	env.Setenv("ROOT", kit.Path(""))
	env.Setenv("FIXTURES", kit.Fixture(""))
	env.Setenv("SABOTEUR", kit.Saboteur())
	env.Setenv("CUDA_VISIBLE_DEVICES", "") // so that the tests are the same on a machine with a GPU
	return nil
}

// `exits STATUS COMMAND...` runs a command that must end with the status.
func exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits STATUS COMMAND...")
	}

	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, isExit := errors.AsType[*exec.ExitError](err); isExit {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)

	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// `refuses PATTERN ARG...` runs gorun, which must exit with status 2 and print one line that matches.
func refuses(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) == 0 || args[0] == "" {
		ts.Fatalf("usage: refuses PATTERN ARG...")
	}
	exits(ts, false, append([]string{"2", "gorun"}, args[1:]...))

	message := ts.ReadFile("stderr")
	isOneLine := strings.Count(message, "\n") == 1 && ts.ReadFile("stdout") == ""
	if !isOneLine || !regexp.MustCompile(args[0]).MatchString(message) {
		ts.Fatalf("want one line on stderr that matches %q, and nothing else", args[0])
	}
}

// `json FILE PATH PATTERN` matches the whole of the value at a dotted path, such as cases.0.name.
func jsonMatches(ts *testscript.TestScript, negated bool, args []string) {
	if len(args) != 3 {
		ts.Fatalf("usage: json FILE PATH PATTERN")
	}
	file, path, pattern := args[0], args[1], args[2]

	var document any
	decoder := json.NewDecoder(strings.NewReader(ts.ReadFile(file)))
	decoder.UseNumber()
	ts.Check(decoder.Decode(&document))

	value, err := valueAt(document, path)
	ts.Check(err)

	text := fmt.Sprint(value)
	if regexp.MustCompile("^(?s:"+pattern+")$").MatchString(text) == negated {
		ts.Fatalf("%s is %s", path, text)
	}
}

// valueAt follows a dotted path. A list also has a "length". If only the last step is missing, the value is "absent".
// Any other missing step is an error, so that a check for absence cannot pass on a wrong path.
func valueAt(value any, path string) (any, error) {
	for key := range strings.SplitSeq(path, ".") {
		var err error
		if value, err = child(value, key); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return value, nil
}

func child(parent any, key string) (any, error) {
	const absent = "absent"

	switch parent := parent.(type) {
	case map[string]any:
		if value, found := parent[key]; found {
			return value, nil
		}
		return absent, nil

	case []any:
		if key == "length" {
			return len(parent), nil
		}

		index, err := strconv.ParseUint(key, 10, 0)
		if err != nil {
			return nil, fmt.Errorf("a list has no %q", key)
		}
		if int(index) < len(parent) {
			return parent[index], nil
		}
		return absent, nil

	default:
		return nil, fmt.Errorf("the value before %q is %v", key, parent)
	}
}

func TestAWrongJSONPathIsNotTakenForAnAbsentValue(t *testing.T) {
	document := map[string]any{"cases": []any{map[string]any{"name": "x"}}}

	for path, want := range map[string]any{
		"cases.0.name":      "x",
		"cases.length":      1,
		"cases.0.telemetry": "absent",
		"cases.1":           "absent",
		"case.0.telemetry":  nil,
		"cases.1.telemetry": nil,
		"cases.name":        nil,
	} {
		got, err := valueAt(document, path)
		if got != want || (err != nil) != (want == nil) {
			t.Errorf("%s: got %v, %v; want %v", path, got, err, want)
		}
	}
}
