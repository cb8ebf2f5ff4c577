package sweep

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"
)

func readText(t *testing.T, text string) (Options, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "sweep.yaml")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	options, err := ReadFile(path)
	if err == nil {
		_, err = options.Parse()
	}
	return options, err
}

func TestAFileIsReadAsPeopleSaveIt(t *testing.T) {
	const clean = "workloads: [combined]\ninterposers: [none, 'hami:as=old:lib=/a b']\nnproc: [1, 010]\ngpu-memory: [4g]\nenv:\n  A: ['0,1']\nparams:\n  dim: [8, 16]\n"
	want := map[string][]string{
		"workload": {"combined"}, "interposer": {"none", "hami:as=old:lib=/a b"}, "nproc": {"1", "010"},
		"gpu-memory": {"4g"}, "env.A": {"0,1"}, "param.dim": {"8", "16"},
	}
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"clean": clean, "BOM and CRLF": "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"), "UTF-16": string(wide), "markers": "---\n" + clean + "---\n",
		"other spellings": "Workload: combined\ninterposer:\n- none\n- {name: hami, lib: /a b, as: old}\nnproc: 1, 010\ngpu_memory: 4g\nenv: {A: '0,1'}\nparam: dim=8,16\n",
	} {
		if got, err := readText(t, text); err != nil || !reflect.DeepEqual(got.Saved(), want) {
			t.Errorf("%s: %v, %v", name, got.Saved(), err)
		}
	}
}

func TestMistakesInAFileAreGivenWithTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"workloads: a\n\nronuds: 3\n":                         `line 3: unknown key "ronuds"; did you mean "rounds"?`,
		"workloads: a\nrounds: many\n":                        `line 2: rounds: "many" is not a whole number`,
		"workloads: a\nrounds: [2, 3]\n":                      "line 2: rounds takes one value",
		"workloads: a\nworkload: b\n":                         "line 2: workload is given twice",
		"workloads: a\nnproc: []\n":                           "line 2: nproc is empty",
		"workloads: a\nenv:\n  A:\n":                          "line 3: A is empty",
		"workloads: a\ninterposers:\n- hami: x\n":             "line 3: an interposer needs `name:`",
		"workloads: a\nmetric: x\n":                           "line 2: metric applies only to a program",
		"workloads: a\nmax-overhead: 0.05\n":                  "write 0.05% or 5%",
		"workloads:\n\t- a\n":                                 "indent with spaces",
		"workloads: &a [*a, *a]\n":                            "line 1: workloads takes plain values",
		"- a\n":                                               "line 1: the file must hold",
		"# nothing\n":                                         "is empty",
		"workloads: a\n---\nworkloads: b\n":                   "more than one",
		"workloads: a\nrounds: 50001\n":                       "over the limit of 100,000",
		"workloads: a\n#" + strings.Repeat("x", maxFileBytes): "over the limit of 1 MiB",
	} {
		if _, err := readText(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: want %q, got %v", text, want, err)
		}
	}
}

func TestSecretsAreNotSaved(t *testing.T) {
	options := Options{
		"env.HF_TOKEN":              {Values: []string{"hunter2"}},
		"env.AWS_SECRET_ACCESS_KEY": {Values: []string{"hunter2"}},
		"env.DATABASE":              {Values: []string{"postgres://me:hunter2@db/x"}},
		"interposer":                {Values: []string{"preload:env.API_KEY=hunter2:lib=/x.so"}},
		"prepare":                   {Values: []string{"login --password 'a hunter2' && TOKEN=hunter2 fetch"}},
		"program":                   {Values: []string{"train", "--api-key", "hunter2", "--auth_token=hunter2", "--max-tokens", "512", "--tokenizer=bpe"}},
		"env.NCCL_ALGO":             {Values: []string{"Ring"}},
	}
	saved := fmt.Sprint(options.Saved())
	if strings.Contains(saved, "hunter2") || !strings.Contains(saved, "--max-tokens 512 --tokenizer=bpe") || !strings.Contains(saved, ":lib=/x.so") || !strings.Contains(saved, "Ring") {
		t.Error(saved)
	}
	if _, err := Restore(options.Saved(), "dir"); err == nil {
		t.Error("a sweep without its secrets can be restored")
	}
}

func TestLastMetric(t *testing.T) {
	pattern := regexp.MustCompile(`step: (\S+) ms$`)
	for output, want := range map[string]float64{
		"step: 9 ms\nstep: 1.5 ms\ndone\n":            1.5,
		"step: 9 ms\rstep: 2e-1 ms\r\n":               0.2,
		"step: \x1b[32m3\x1b[0m ms":                   3,
		strings.Repeat("x", 5<<20) + "\nstep: 4 ms\n": 4,
		"step: 1,234.5 ms\n":                          0,
		"step: nan ms\n":                              0,
		"step: 0 ms\n":                                0,
		"":                                            0,
	} {
		if got, err := lastMetric(strings.NewReader(output), pattern); got != want || (err == nil) != (want != 0) {
			t.Errorf("%.40q: %v, %v", output, got, err)
		}
	}
}

func TestThrottlingOfAParentCgroupIsSeen(t *testing.T) {
	for membership, stat := range map[string]string{"0::/pod/box\n": "pod/cpu.stat", "3:cpuset:/\n2:cpu,cpuacct:/pod/box\n": "cpu,cpuacct/pod/cpu.stat"} {
		root := t.TempDir()
		look := func(text string) string {
			if os.MkdirAll(filepath.Dir(filepath.Join(root, stat)), 0o755) != nil || os.WriteFile(filepath.Join(root, stat), []byte(text), 0o644) != nil ||
				os.WriteFile(filepath.Join(root, "self"), []byte(membership), 0o644) != nil {
				t.Fatal("cannot write the fake cgroup")
			}
			return cpuThrottling(filepath.Join(root, "self"), root)
		}
		if before := look("nr_periods 5\nnr_throttled 1\n"); before != look("nr_periods 9\nnr_throttled 1\n") || before == look("nr_periods 9\nnr_throttled 2\n") {
			t.Errorf("%q: %q", membership, before)
		}
	}
}
