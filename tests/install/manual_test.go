//go:build install

package install

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// withUsersFiles adds the files that the manual takes for the reader's own.
func withUsersFiles(t *testing.T, dir string) string {
	t.Helper()
	program := "import os\nprint('rank {RANK} of {WORLD_SIZE}'.format(**os.environ))\n"
	if err := os.WriteFile(filepath.Join(dir, "train.py"), []byte(program), 0o644); err != nil {
		t.Fatal(err)
	}
	return dir
}

var (
	fileToSave = regexp.MustCompile("as `([^`]+)`:$")
	unmetNeed  = regexp.MustCompile(`#.*\bneeds (a GPU|GPUs|root|HAMi)\b`)
)

// scriptOf returns what a reader of the page types: its indented lines, but for those whose comment
// says that they need a GPU, root or HAMi; and the fenced blocks that follow "as `FILE`:", saved so.
func scriptOf(t *testing.T, page string) (script string, commands int) {
	var previous, file string
	fenced := false
	for line := range strings.Lines(page) {
		switch {
		case strings.HasPrefix(line, "```") && !fenced:
			if match := fileToSave.FindStringSubmatch(previous); match != nil {
				file, script = match[1], script+"cat >'"+match[1]+"' <<'END OF FILE'\n"
			}
			fenced = true
		case strings.HasPrefix(line, "```"):
			if file != "" {
				script += "END OF FILE\n"
			}
			file, fenced = "", false
		case fenced && file != "":
			script += line
		case fenced || !strings.HasPrefix(line, "    "):
		case unmetNeed.MatchString(line):
			t.Log("not run:", strings.TrimSpace(line))
		default:
			script, commands = script+line, commands+1
		}
		if strings.TrimSpace(line) != "" {
			previous = strings.TrimSpace(line)
		}
	}
	return script, commands
}

// follow types a page's commands into one shell.
func follow(t *testing.T, page, dir, before string) {
	text, err := os.ReadFile(filepath.Join(root, "origin", page))
	if err != nil {
		t.Fatal(err)
	}
	script, commands := scriptOf(t, string(text))
	if commands == 0 {
		t.Fatalf("%s has no command", page)
	}
	succeed(t, withUsersFiles(t, dir), before+"\nset -x\n"+script)
}

func freshClone(t *testing.T) string {
	dir := t.TempDir()
	succeed(t, dir, "git clone -q https://"+module+" .")
	return dir
}

// ownHome keeps what a page installs from the other tests.
const ownHome = `export HOME=$(mktemp -d -p "$HOME"); export GOBIN=$HOME/go/bin; PATH=$GOBIN:$HOME/.local/bin:$PATH`

func TestEveryCommandOfTheREADME(t *testing.T) {
	t.Parallel()
	// CI runs the whole of `make test` itself, so here make only has to know how.
	follow(t, "README.md", freshClone(t), ownHome+`
		make() { if [[ ${1-} == test* && -e .ci/run ]]; then command make -n "$@"; else command make "$@"; fi; }`)
}

func TestEveryCommandOfThePluginGuide(t *testing.T) {
	t.Parallel()
	needInstalled(t)

	dir := t.TempDir()
	follow(t, "docs/guides/write-a-plugin.md", dir, ownHome+`
		python -m venv --without-pip --system-site-packages "$HOME/venv"; PATH=$HOME/venv/bin:$PATH`)

	// The CPU driver does not run the PTX, so check that the guide's kernel reached it.
	succeed(t, dir, `grep -F '.entry scale(' average/kernels/kernels.ptx`)
}

func TestEveryCommandOfThePluginReference(t *testing.T) {
	t.Parallel()
	needInstalled(t)
	follow(t, "docs/plugins.md", t.TempDir(), ownHome)
}

func TestEveryCommandOfTheInstallingPage(t *testing.T) {
	t.Parallel()
	follow(t, "docs/installing.md", freshClone(t), ownHome)
}
