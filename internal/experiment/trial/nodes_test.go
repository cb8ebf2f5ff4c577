package trial

import (
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/rendezvous"
)

// onTwoNodes calls run at the same time for both nodes of an experiment.
func onTwoNodes(t *testing.T, run func(*Nodes)) {
	t.Helper()

	server, err := rendezvous.Listen("127.0.0.1:0", "secret")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()

	var both sync.WaitGroup

	for index := range 2 {
		var placement job.Placement
		placement.World.Node = index
		placement.World.Nodes = 2
		placement.Store.Address = server.Address()
		placement.Store.Secret = "secret"

		both.Go(func() {
			nodes, err := JoinNodes(t.Context(), placement, time.Minute)
			if err != nil {
				t.Errorf("node %d: %v", index, err)

				return
			}
			defer nodes.Close()

			run(nodes)
		})
	}

	both.Wait()
}

func TestNodesThatDifferAreRefusedWithTheDifference(t *testing.T) {
	lines := [][]string{{"same"}, {"same", "extra"}}

	onTwoNodes(t, func(nodes *Nodes) {
		err := nodes.RequireSame(t.Context(), "the cells", lines[nodes.Index()])
		if !failure.IsUsage(err) || !strings.Contains(err.Error(), "node 0 has nothing more, and node 1 has extra") {
			t.Errorf("node %d: %v", nodes.Index(), err)
		}
	})
}

func TestAFailureOnOneNodeStopsTheTrialOnAllWithoutItsSecret(t *testing.T) {
	onTwoNodes(t, func(nodes *Nodes) {
		trial := New(&Variant{}, io.Discard)

		leave := nodes.enlist(t.Context(), trial)
		defer leave()

		var err error
		if nodes.Index() == 1 {
			err = errors.New("bad TOKEN=hunter2")
		} else {
			<-trial.ctx.Done() // as if blocked in a collective with node 1
		}

		succeeded := nodes.agree(t.Context(), trial, err)
		if succeeded || trial.Failure() != "bad TOKEN=<redacted>" {
			t.Errorf("node %d: succeeded %t, failure %q", nodes.Index(), succeeded, trial.Failure())
		}
	})
}
