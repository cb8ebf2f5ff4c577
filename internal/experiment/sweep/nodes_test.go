package sweep

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/rendezvous"
)

func TestNodesWhosePlansDifferAreRefusedWithTheDifference(t *testing.T) {
	server, err := rendezvous.Listen("127.0.0.1:0", "secret")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	var both sync.WaitGroup
	for index, plan := range [][]string{{"same"}, {"same", "extra"}} {
		var placement job.Placement
		placement.World.Node, placement.World.Nodes = index, 2
		placement.Store.Address, placement.Store.Secret = server.Address(), "secret"
		both.Go(func() {
			nodes, err := JoinNodes(t.Context(), &Request{Stall: time.Minute}, placement)
			if err == nil {
				defer nodes.Close()
				err = nodes.compare(t.Context(), "plan", plan...)
			}
			if !failure.IsUsage(err) || !strings.Contains(err.Error(), "node 0 has nothing more, and node 1 has extra") {
				t.Errorf("node %d: %v", index, err)
			}
		})
	}
	both.Wait()
}
