package launcher

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
)

func TestOOMKillsAreCountedInEitherVersionOfCgroups(t *testing.T) {
	tests := []struct {
		name        string
		membership  string
		counterFile string
	}{
		{"version 2", "0::/job\n", "job/memory.events"},
		{"version 1, mounted at the group", "4:memory:/hidden\n", "memory/memory.oom_control"},
	}

	for _, test := range tests {
		root := t.TempDir()

		err := os.CopyFS(root, fstest.MapFS{
			"self":           {Data: []byte(test.membership)},
			test.counterFile: {Data: []byte("oom_kill_disable 0\noom 9\noom_kill 3\n")},
		})
		if err != nil {
			t.Fatal(err)
		}

		if got := countOOMKills(filepath.Join(root, "self"), root); got != 3 {
			t.Errorf("%s: %d kills, want 3", test.name, got)
		}
	}
}
