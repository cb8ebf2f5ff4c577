//go:build install

package install

import (
	"regexp"
	"strings"
	"testing"
)

func TestManPageIsCleanAndHasEveryFlag(t *testing.T) {
	t.Parallel()
	tree := unpacked(t)

	succeed(t, tree, `mandoc -T lint -W error share/man/man1/gorun.1.gz`)
	// sed takes out the backspaces with which mandoc makes bold text.
	page := succeed(t, tree, `mandoc -T ascii -O width=500 share/man/man1/gorun.1.gz | sed 's/.\x08//g'`).Stdout

	for _, command := range []string{"", "sweep", "plugin new"} {
		help := succeed(t, tree, "bin/gorun help "+command).Stdout
		flags := regexp.MustCompile(`(?m)^ +(--[a-z-]+)`).FindAllStringSubmatch(help, -1)
		if len(flags) == 0 {
			t.Errorf("found no flag in:\n%s", help)
		}

		for _, match := range flags {
			flag := match[1]
			hasEntry := regexp.MustCompile(`(?m)^ +` + flag + `\b`).MatchString(page)
			if !hasEntry && flag != "--help" && flag != "--version" {
				t.Errorf("the man page lacks %s", flag)
			}
		}
	}
}

// completions holds what is typed after "gorun", and what Tab makes of it.
var completions = map[string]string{
	"swe":                                 "sweep",
	"-n 2 combined --centr":               "-n 2 combined --centroids",
	"--interposer hami:lib=/a kernel-st":  "--interposer hami:lib=/a kernel-storm",
	"sweep combined --interposer=none,op": "sweep combined --interposer=none,optimized",
	"plugin check some-f":                 "plugin check some-file",
	"-- touch ran some-f":                 "-- touch ran some-file",
}

func TestTabInEachShell(t *testing.T) {
	t.Parallel()

	const script = `
		tree=$1 checkout=$2 shell=$3 typed=$4
		touch some-file
		PATH="$tree/bin:$PATH" python "$checkout/tests/install/testdata/press_tab.py" "$shell" "$tree/share" "$typed"
		test ! -e ran # Tab must never run the job`

	for _, name := range []string{"bash", "zsh", "fish"} {
		dir := t.TempDir()
		for typed, want := range completions {
			output := succeed(t, dir, script, unpacked(t), clone(t), name, typed)
			if got := strings.TrimSpace(output.Stdout); got != want {
				t.Errorf("%s completes %q to %q, want %q", name, typed, got, want)
			}
		}
	}
}
