// Package e2e tests the built gorun as its users run it, on the CPU driver.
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
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(kit.Gorun())+":"+os.Getenv("PATH"))
			env.Setenv("ROOT", kit.Path(""))
			env.Setenv("FIXTURES", kit.Fixture(""))
			env.Setenv("SABOTEUR", kit.Saboteur())
			env.Setenv("CUDA_VISIBLE_DEVICES", "") // the same tests on a machine that has a GPU
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "json": jsonMatches, "refuses": refuses},
	})
}

// exits STATUS COMMAND... runs a command that must end with the status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status, err := 0, ts.Exec(args[1], args[2:]...)
	if failed, ran := errors.AsType[*exec.ExitError](err); ran {
		status, err = failed.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// refuses PATTERN ARG... runs gorun, which must exit 2 with one line that matches and no other output.
func refuses(ts *testscript.TestScript, _ bool, args []string) {
	exits(ts, false, append([]string{"2", "gorun"}, args[1:]...))
	message := ts.ReadFile("stderr")
	if !regexp.MustCompile(args[0]).MatchString(message) || strings.Count(message, "\n") != 1 || ts.ReadFile("stdout") != "" {
		ts.Fatalf("want one line on stderr that matches %q, and nothing else", args[0])
	}
}

// json FILE PATH PATTERN matches the whole value at a dotted path. A list has a "length", and a missing value is "absent".
func jsonMatches(ts *testscript.TestScript, negated bool, args []string) {
	var value any
	decoder := json.NewDecoder(strings.NewReader(ts.ReadFile(args[0])))
	decoder.UseNumber()
	ts.Check(decoder.Decode(&value))
	for key := range strings.SplitSeq(args[1], ".") {
		list, isList := value.([]any)
		index, _ := strconv.Atoi(key)
		object, _ := value.(map[string]any)
		var has bool
		if isList && key == "length" {
			value = len(list)
		} else if isList && index < len(list) {
			value = list[index]
		} else if value, has = object[key]; !has {
			value = "absent"
		}
	}
	if got := fmt.Sprint(value); regexp.MustCompile("^(?s:"+args[2]+")$").MatchString(got) == negated {
		ts.Fatalf("%s is %s", args[1], got)
	}
}
