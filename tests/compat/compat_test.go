// Package compat checks that everything written against a release of gorun still works.
//
// testdata holds what the release itself produced, so the tests need no git history:
//
//	lists/      its flags, variables, JSON fields, Go API and Python API, one feature a line
//	saved/      a result, sweeps, an isolation test and a hunt, with the release's own reports of them
//	sdk.tar.gz  the sources of its SDKs, from which the tests build plugins
//
// Today's gorun may add to all of these, and may lose nothing. Never edit testdata to make a test pass. After a new
// release, run testdata/freeze with a built checkout of it.
package compat

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

var freezeFrom = flag.String("freeze", "", "write testdata/lists from the built checkout in `DIR`")

// checkout returns the tree to examine: this one, or the release that is being frozen.
func checkout() string {
	if *freezeFrom != "" {
		return *freezeFrom
	}
	return kit.Path("")
}

// runGorun runs the checkout's gorun, on the CPU driver even if the machine has a GPU.
func runGorun(env []string, args ...string) kit.Output {
	argv := append([]string{filepath.Join(checkout(), "bin", "gorun")}, args...)
	return kit.Run(append(env, "CUDA_VISIBLE_DEVICES="), argv...)
}

// gorun returns the standard output of a run that must succeed.
func gorun(t *testing.T, args ...string) string {
	t.Helper()

	output := runGorun(nil, args...)
	if err := output.Err(); err != nil {
		t.Fatalf("gorun %s: %v", strings.Join(args, " "), err)
	}
	return output.Stdout
}

// runCommand returns the standard output of a command that must succeed.
func runCommand(t *testing.T, argv ...string) string {
	t.Helper()

	output := kit.Run(nil, argv...)
	if err := output.Err(); err != nil {
		t.Fatalf("%s: %v", strings.Join(argv, " "), err)
	}
	return output.Stdout
}

func readFile(t *testing.T, path string) string {
	t.Helper()

	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// released returns the lines of a list in testdata/lists. With -freeze, it first writes the current features there.
func released(t *testing.T, list string, current []string) []string {
	t.Helper()
	path := filepath.Join("testdata", "lists", list)

	if *freezeFrom != "" {
		lines := slices.Compact(slices.Sorted(slices.Values(current)))
		if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}

	text := strings.TrimSpace(readFile(t, path))
	if text == "" {
		t.Fatalf("%s is empty", path)
	}
	return strings.Split(text, "\n")
}

// checkOnlyGrows fails for each line of a released list that is not among the current features.
func checkOnlyGrows(t *testing.T, list string, current []string) {
	t.Helper()

	for _, feature := range released(t, list, current) {
		if !slices.Contains(current, feature) {
			t.Errorf("released, but now missing or changed: %s", feature)
		}
	}
}
