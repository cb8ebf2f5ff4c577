package sweep

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/gorun/gorun/failure"
)

// readText reads and parses a sweep's file that has this text.
func readText(t *testing.T, text string) (Options, error) {
	t.Helper()

	path := filepath.Join(t.TempDir(), "sweep.yaml")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}

	options, err := ReadFile(path)
	if err != nil {
		return nil, err
	}

	_, err = options.Parse()

	return options, err
}

func inUTF16(text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		encoded = binary.LittleEndian.AppendUint16(encoded, unit)
	}

	return string(encoded)
}

func TestAFileIsReadAsPeopleSaveIt(t *testing.T) {
	const clean = `workloads: [combined]
interposers: [none, 'hami:as=old:lib=/a b']
nproc: [1, 010]
gpu-memory: [4g]
env:
  A: ['0,1']
params:
  dim: [8, 16]
`

	const otherSpellings = `Workload: combined
interposer:
- none
- {name: hami, lib: /a b, as: old}
nproc: 1, 010
gpu_memory: 4g
env: {A: '0,1'}
param: dim=8,16
`

	want := map[string][]string{
		"workload":   {"combined"},
		"interposer": {"none", "hami:as=old:lib=/a b"},
		"nproc":      {"1", "010"},
		"gpu-memory": {"4g"},
		"env.A":      {"0,1"},
		"param.dim":  {"8", "16"},
	}

	fenced := "```yaml\n" + clean + "```\n"
	texts := map[string]string{
		"clean":                         clean,
		"other spellings":               otherSpellings,
		"BOM and CRLF":                  "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":                        inUTF16(clean),
		"document markers":              "---\n" + clean + "---\n",
		"a Markdown fence":              fenced,
		"a fence saved on Windows":      "\uFEFF" + strings.ReplaceAll(fenced, "\n", "\r\n"),
		"a no-break space in a comment": "# 4\u00a0GiB\n" + clean,
	}

	for name, text := range texts {
		got, err := readText(t, text)
		if err != nil || !reflect.DeepEqual(got.Saved(), want) {
			t.Errorf("%s: got %v, %v", name, got.Saved(), err)
		}
	}
}

func TestMistakesInAFileAreGivenWithTheirLineAndCause(t *testing.T) {
	const noBreak = "has a no-break or invisible space (U+00A0)"

	tests := []struct{ text, want string }{
		{"workloads: a\n\nronuds: 3\n", `line 3: unknown key "ronuds"; did you mean "rounds"?`},
		{"workloads: a\nrounds: many\n", `line 2: rounds: "many" is not a whole number`},
		{"workloads: a\nrounds: [2, 3]\n", "line 2: rounds takes one value"},
		{"workloads: a\nworkload: b\n", "line 2: workload is given twice"},
		{"workloads: a\nnproc: []\n", "line 2: nproc is empty"},
		{"workloads: a\nenv:\n  A:\n", "line 3: A is empty"},
		{"workloads: a\ninterposers:\n- hami: x\n", "line 3: an interposer needs `name:`"},
		{"workloads: a\nmetric: x\n", "line 2: metric applies only to a program"},
		{"workloads: a\nmax-overhead: 0.05\n", "write 0.05% or 5%"},
		{"workloads: &a [*a, *a]\n", "line 1: workloads takes plain values"},
		{"- a\n", "line 1: the file must hold"},
		{"# nothing\n", "is empty"},
		{"workloads: a\n---\nworkloads: b\n", "more than one"},
		{"workloads: a\nrounds: 50001\n", "over the limit of 100,000"},
		{"workloads: a\n#" + strings.Repeat("x", maxFileBytes), "over the limit of 1 MiB"},

		{"workloads:\n\t- a\n", "line 2 has a tab; indent with spaces"},
		{"workloads: a\nrounds:4\nnproc: 2\n", "line 2 has no space after its colon"},
		{"workloads: a\nrounds = 4\nnproc: 2\n", "line 2 has an equals sign"},
		{"program: a\nmetric: \"(\\d+)\"\n", "line 2 has a backslash in double quotes"},
		{"workloads: caf\xe9\n", "save the file as plain text in UTF-8"},
		{"```yaml\nworkloads: a\nronuds: 3\n```\n", "line 3: unknown key"},
		{"program: a\nenv:\n  A: “1”\n", "line 3 has curly quotes"},
		{"workloads: a\ndevice:\u00a0cpu\nrounds: 4\n", "line 2 " + noBreak},
		{"workloads:\u00a0a\n", "line 1 " + noBreak},
		{"workloads: a\nenv:\n\u00a0\u00a0A: 1\n", "line 3 " + noBreak},
		{"workloads: a\nenv:\n  A\u00a0: 1\n", "line 3 " + noBreak},
		{"workloads:\n  -\u00a0a\n", "line 2 " + noBreak},
		{"workloads: a\nrounds\u200b: 4\n", "line 2 has a no-break or invisible space (U+200B)"},
	}

	for _, test := range tests {
		_, err := readText(t, test.text)
		if !failure.IsUsage(err) || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%.60q: got %v, want %q", test.text, err, test.want)
		}
	}
}
