//go:build install

package install

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// ownHome keeps what a page installs from the other tests.
const ownHome = `
	export HOME=$(mktemp -d -p "$HOME")
	export GOBIN=$HOME/go/bin
	PATH=$GOBIN:$HOME/.local/bin:$PATH`

// ownPython does the same for what a page installs with pip.
const ownPython = `
	python -m venv --without-pip --system-site-packages "$HOME/venv"
	PATH=$HOME/venv/bin:$PATH`

func TestEveryCommandOfTheREADME(t *testing.T) {
	t.Parallel()

	// CI runs the whole of `make test` itself, so here make only has to know how.
	follow(t, "README.md", freshClone(t), ownHome+`
		make() {
			if [[ ${1-} == test* && -e .ci/run ]]; then command make -n "$@"; else command make "$@"; fi
		}`)
}

// afterGuide holds, for some guides, a script that checks what their commands have left in the directory.
var afterGuide = map[string]string{
	// The CPU driver does not run PTX, so nothing else shows that the guide's kernel reached it.
	"write-a-plugin.md":       `grep -F '.entry scale(' average/kernels/kernels.ptx`,
	"compare-interposers.md":  `grep -F hami-model report.html`,
	"operate-a-shared-gpu.md": `grep -E " batch .* 3 GiB .* 40% " top.txt`,
	"limit-a-job.md":          `grep -Fx 'total 1024 MiB, allocated 896 MiB, then error 2' fill.log`,

	"serve-more-models-than-fit.md": `test $(cat a.log b.log | grep -cE "model (a answers a|b answers b)") = 6`,
}

func TestEveryCommandOfEveryGuide(t *testing.T) {
	t.Parallel()
	needInstalled(t)

	guides, err := os.ReadDir(filepath.Join(root, "origin/docs/guides"))
	if err != nil {
		t.Fatal(err)
	}

	for _, guide := range guides {
		t.Run(guide.Name(), func(t *testing.T) {
			t.Parallel()

			dir := t.TempDir()
			follow(t, "docs/guides/"+guide.Name(), dir, ownHome+ownPython)
			succeed(t, dir, afterGuide[guide.Name()])
		})
	}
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

func freshClone(t *testing.T) string {
	dir := t.TempDir()
	succeed(t, dir, "git clone -q https://"+module+" .")
	return dir
}

// follow types a page's commands into one shell, after a prelude.
func follow(t *testing.T, page, dir, prelude string) {
	text, err := os.ReadFile(filepath.Join(root, "origin", page))
	if err != nil {
		t.Fatal(err)
	}

	typed := readPage(string(text))
	if typed.commands == 0 {
		t.Fatalf("%s has no command", page)
	}
	for _, command := range typed.skipped {
		t.Log("not run:", command)
	}

	addUsersFiles(t, dir)
	succeed(t, dir, prelude+"\nset -x\n"+typed.script)
}

// addUsersFiles writes the files that the manual takes for the reader's own.
func addUsersFiles(t *testing.T, dir string) {
	t.Helper()

	const program = "import os\nprint('rank {RANK} of {WORLD_SIZE}'.format(**os.environ))\n"
	if err := os.WriteFile(filepath.Join(dir, "train.py"), []byte(program), 0o644); err != nil {
		t.Fatal(err)
	}
}

const fence = "```"

var (
	fileToSave = regexp.MustCompile("as `([^`]+)`:$")
	unmetNeed  = regexp.MustCompile(`#.*\bneeds (a GPU|GPUs|root|HAMi)\b`)
)

// typedPage is what a reader of a page types.
type typedPage struct {
	script   string
	commands int      // how many lines of the script are commands
	skipped  []string // commands whose comment says that they need a GPU, root or HAMi
}

// readPage takes a page's indented lines for commands. A fenced block that follows "as `FILE`:" is saved as that file,
// and any other is left out.
func readPage(page string) typedPage {
	var typed typedPage
	var previous string // the last line that was not blank

	lines := strings.SplitAfter(page, "\n")
	for len(lines) > 0 {
		line := lines[0]
		lines = lines[1:]

		switch {
		case strings.HasPrefix(line, fence):
			var block string
			block, lines = cutFencedBlock(lines)
			if match := fileToSave.FindStringSubmatch(previous); match != nil {
				typed.script += "cat >'" + match[1] + "' <<'END OF FILE'\n" + block + "END OF FILE\n"
			}
		case strings.HasPrefix(line, "    "):
			typed.addCommand(line)
		}

		if strings.TrimSpace(line) != "" {
			previous = strings.TrimSpace(line)
		}
	}
	return typed
}

func (p *typedPage) addCommand(line string) {
	if unmetNeed.MatchString(line) {
		p.skipped = append(p.skipped, strings.TrimSpace(line))
		return
	}

	p.script += line
	p.commands++
}

// cutFencedBlock returns the text before a closing fence, and the lines after it.
func cutFencedBlock(lines []string) (block string, rest []string) {
	for i, line := range lines {
		if strings.HasPrefix(line, fence) {
			return block, lines[i+1:]
		}
		block += line
	}
	return block, nil
}

func TestAPageBecomesWhatItsReaderTypes(t *testing.T) {
	typed := readPage(strings.Join([]string{
		"Save this as `a.py`:", "", fence + "python", "    pass", fence, "",
		"    gorun a.py", "    gorun --mps a.py  # needs a GPU", "",
		fence + "text", "    only output", fence, "",
	}, "\n"))

	const want = "cat >'a.py' <<'END OF FILE'\n    pass\nEND OF FILE\n    gorun a.py\n"
	if typed.script != want || typed.commands != 1 || len(typed.skipped) != 1 {
		t.Errorf("%+v", typed)
	}
}
