package trial

import (
	"os"
	"path/filepath"
	"testing"
)

func writeFile(t *testing.T, path, text string) {
	t.Helper()

	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}

	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestThrottlingOfAParentCgroupIsSeen(t *testing.T) {
	tests := []struct{ name, membership, statFile string }{
		{"cgroup v2", "0::/pod/box\n", "pod/cpu.stat"},
		{"cgroup v1", "3:cpuset:/\n2:cpu,cpuacct:/pod/box\n", "cpu,cpuacct/pod/cpu.stat"},
	}

	for _, test := range tests {
		root := t.TempDir()
		membership := filepath.Join(root, "self")
		writeFile(t, membership, test.membership)

		countsWith := func(stat string) string {
			writeFile(t, filepath.Join(root, test.statFile), stat)

			return cpuThrottleCounts(membership, root)
		}

		before := countsWith("nr_periods 5\nnr_throttled 1\n")

		if countsWith("nr_periods 9\nnr_throttled 1\n") != before {
			t.Errorf("%s: periods without throttling count as throttling", test.name)
		}

		if countsWith("nr_periods 9\nnr_throttled 2\n") == before {
			t.Errorf("%s: throttling was not seen", test.name)
		}
	}
}
