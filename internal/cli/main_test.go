package cli

import (
	"os"
	"testing"
	"testing/synctest"
)

func TestNoPrivateDirectoryIsMadeBeforeSignalsAreCaught(t *testing.T) {
	parent := t.TempDir()
	t.Setenv("GORUN_TMPDIR", parent)

	countDirs := func() int {
		entries, _ := os.ReadDir(parent)

		return len(entries)
	}

	synctest.Test(t, func(t *testing.T) {
		caught := make(chan struct{})
		in := &invocation{signalsCaught: caught}

		go func() { _, _ = in.needNode() }()

		synctest.Wait()

		before := countDirs()

		close(caught)
		synctest.Wait()

		if after := countDirs(); before != 0 || after != 1 {
			t.Errorf("there were %d directories before, and %d after; want 0 and 1", before, after)
		}

		in.closeNode()
	})
}
