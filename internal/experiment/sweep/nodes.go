package sweep

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
)

// Nodes keeps the nodes of a sweep in step. Each runs the same plan, and they compare notes after
// everything that may fail, so all take the same turns. The zero value is one node alone.
type Nodes struct {
	placement job.Placement
	store     *rendezvous.Client
	patience  time.Duration
	trials    int
	// err is the first failure to reach the others, after which every node is alone.
	err error
}

// JoinNodes connects the nodes of an attempt.
func JoinNodes(ctx context.Context, spec *Request, placement job.Placement) (n *Nodes, err error) {
	n = &Nodes{placement: placement, patience: spec.TrialTimeout + spec.Stall}
	if placement.World.Nodes > 1 {
		n.store, err = n.dial(ctx)
	}
	return n, err
}

func (n *Nodes) dial(ctx context.Context) (*rendezvous.Client, error) {
	member := n.placement.Store
	member.Scope, member.Rank, member.Size = member.Scope+"sweep", n.Index(), n.placement.World.Nodes
	return rendezvous.Dial(ctx, member)
}

// Index is this node's. Node 0 keeps the results.
func (n *Nodes) Index() int { return n.placement.World.Node }

// Close disconnects.
func (n *Nodes) Close() {
	if n.store != nil {
		n.store.Close()
	}
}

// exchange returns every node's value, in order.
func exchange[T any](ctx context.Context, n *Nodes, own T) []T {
	if n.store == nil || n.err != nil {
		return []T{own}
	}
	ctx, cancel := context.WithTimeout(ctx, n.patience)
	defer cancel()
	encoded, _ := json.Marshal(own) // plain values always encode
	values, err := n.store.AllGather(ctx, "exchange", encoded)
	all := make([]T, len(values))
	for i := 0; i < len(values) && err == nil; i++ {
		err = json.Unmarshal(values[i], &all[i])
	}
	if n.err = err; err != nil {
		return []T{own}
	}
	return all
}

// compare refuses nodes whose lines differ, and names the first that does.
func (n *Nodes) compare(ctx context.Context, what string, lines ...string) error {
	all := exchange(ctx, n, append(lines, "nothing more"))
	for node, theirs := range all {
		for i := range min(len(theirs), len(all[0])) {
			if theirs[i] != all[0][i] {
				return failure.Usagef("the nodes disagree on the sweep's %s: node 0 has %s, and node %d has %s; give them the same plugins and --device", what, all[0][i], node, theirs[i])
			}
		}
	}
	return n.err
}

// resized returns the placement of a job with so many ranks on this node.
func (n *Nodes) resized(ctx context.Context, ranks int) job.Placement {
	if sizes := exchange(ctx, n, ranks); len(sizes) > 1 {
		return n.placement.Resized(sizes)
	}
	return job.Placement{}
}

// enlist gives a trial a port and keys of its own, and a context that ends if it fails on another node.
func (n *Nodes) enlist(ctx context.Context, t *trial) (leave func()) {
	if t.ctx, t.placement = ctx, t.spec.Placement; n.store == nil {
		return func() {}
	}
	n.trials++
	t.failureKey = fmt.Sprint("failure/", n.trials)
	t.placement.Store.Scope += fmt.Sprintf("trial-%d/", n.trials)
	port, reservation, errPort := launcher.ReservePort()
	t.placement.World.MasterPort = exchange(ctx, n, port)[0]

	var cancel context.CancelCauseFunc
	t.ctx, cancel = context.WithCancelCause(ctx)
	watcher, errDial := n.dial(ctx)
	if t.fail(errors.Join(errPort, errDial)); errDial == nil {
		go func() {
			defer watcher.Close()
			for timedOut := true; timedOut; {
				reason, err := watcher.Get(t.ctx, t.failureKey)
				if _, timedOut = errors.AsType[*rendezvous.TimeoutError](err); err == nil {
					cancel(errors.New(string(reason)))
				}
			}
		}()
	}
	return func() {
		cancel(nil)
		if n.store != nil && n.err == nil && t.Error == "" {
			_ = n.store.Set(ctx, t.failureKey, nil) // releases the server's side of the watch, which would otherwise time out
		}
		if errPort == nil {
			reservation.Close()
		}
	}
}

// agree records the outcome of one thing that every node has done for the trial: a failure anywhere is everyone's.
func (n *Nodes) agree(ctx context.Context, t *trial, err error) (succeeded bool) {
	if t.fail(err); t.Error != "" && n.store != nil && n.err == nil {
		n.err = n.store.Set(ctx, t.failureKey, []byte(t.Error)) // the others may be waiting for our ranks
	}
	for _, reason := range exchange(ctx, n, t.Error) {
		if reason != "" {
			t.fail(errors.New(reason))
		}
	}
	return t.Error == ""
}
