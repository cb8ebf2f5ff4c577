package job

import (
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/job/hang"
)

func TestASilentJobGetsOneHintAfterTenMinutes(t *testing.T) {
	var said []string

	say := func(text string) { said = append(said, text) }
	m := &monitor{node: &Node{Say: say, signals: newSignalRelay()}}

	watcher := hang.Start(t.Context(), hang.Config{Limit: m.request.silenceLimit(), Dir: t.TempDir()})
	defer watcher.Close(t.Context(), true)

	checksInTenMinutes := int(silenceBeforeHint / hang.CheckInterval(silenceBeforeHint))
	passTime := func(checks int, activity uint64) {
		for range checks {
			m.checkForHang(t.Context(), watcher, activity)
		}
	}

	// The first check of each run sees the output that began it.
	passTime(checksInTenMinutes, 1)
	passTime(checksInTenMinutes, 2)

	if len(said) != 0 {
		t.Fatalf("too early: %q", said)
	}

	passTime(1, 2)

	if len(said) != 1 || !strings.Contains(said[0], "for 10 minutes. If the job hangs, `gorun stacks ") {
		t.Fatalf("%q", said)
	}

	passTime(3*checksInTenMinutes, 3)

	if len(said) != 1 {
		t.Errorf("more than one: %q", said)
	}
}
