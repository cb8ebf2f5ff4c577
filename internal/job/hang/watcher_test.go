package hang

import (
	"fmt"
	"testing"
	"time"

	"github.com/gorun/gorun/internal/job/stacks"
	"github.com/gorun/gorun/rendezvous"
)

// startNodes returns the watchers of a job whose nodes have one rank each.
func startNodes(t *testing.T, count int) []*Watcher {
	secret := rendezvous.NewSecret()

	server, err := rendezvous.Listen("127.0.0.1:0", secret)
	if err != nil {
		t.Fatal(err)
	}

	t.Cleanup(func() { server.Close() })

	sizes := make([]int, count)
	for node := range sizes {
		sizes[node] = 1
	}

	watchers := make([]*Watcher, count)

	for node := range watchers {
		watchers[node] = Start(t.Context(), Config{
			Limit:     time.Minute,
			Node:      node,
			NodeSizes: sizes,
			Store:     rendezvous.Member{Address: server.Address(), Secret: secret},
			Dir:       t.TempDir(),
			Collector: &stacks.Collector{},
			Targets:   func() []stacks.Target { return []stacks.Target{{Rank: node}} },
		})
		t.Cleanup(func() { watchers[node].Close(t.Context(), false) })
	}

	return watchers
}

// firstVerdict has every node observe, round after round, until one finds a hang. The last node is active in the
// first activeRounds.
func firstVerdict(t *testing.T, watchers []*Watcher, activeRounds int) string {
	for round := 1; round < 100; round++ {
		for i := len(watchers) - 1; i >= 0; i-- {
			activity := 1
			if i == len(watchers)-1 {
				activity = min(round, activeRounds)
			}

			if watchers[i].Observe(t.Context(), uint64(activity)) {
				return fmt.Sprintf("node %d in round %d", watchers[i].config.Node, round)
			}
		}
	}

	return "none"
}

func TestTheFirstNodeFindsAHangOnceTheLastHasBeenSilentForTheLimit(t *testing.T) {
	if got := firstVerdict(t, startNodes(t, 3), 50); got != "node 0 in round 60" {
		t.Error(got)
	}
}

func TestTheNextNodeTakesOverFromOneThatHasFinished(t *testing.T) {
	watchers := startNodes(t, 3)
	watchers[0].Close(t.Context(), true)

	if got := firstVerdict(t, watchers[1:], 1); got != "node 1 in round 11" {
		t.Error(got)
	}
}

func TestAnyNodeCanAskAgainAndAgain(t *testing.T) {
	watchers := startNodes(t, 3)

	for _, asker := range []int{2, 0, 0, 1} {
		report := watchers[asker].Report(t.Context())

		if len(report.Groups) != 1 || report.Groups[0].Summary != "ranks 0-2 have exited" {
			t.Errorf("node %d: %s", asker, report.Summary())
		}
	}
}
