package trial

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
)

// Nodes keeps the nodes of an experiment in step. Every node runs the same trials. After each
// action that may fail they exchange its outcome, so all of them make the same decisions.
type Nodes struct {
	placement job.Placement
	store     *rendezvous.Client // nil on a single node
	timeout   time.Duration      // of one exchange
	enlisted  int                // trials so far
	err       error
}

// SingleNode returns the nodes of an experiment that runs on this node only.
func SingleNode() *Nodes {
	return &Nodes{}
}

// JoinNodes connects the nodes of an attempt. timeout is the longest that one waits for the others.
func JoinNodes(ctx context.Context, placement job.Placement, timeout time.Duration) (*Nodes, error) {
	nodes := &Nodes{placement: placement, timeout: timeout}
	if nodes.Count() == 1 {
		return nodes, nil
	}

	store, err := nodes.dial(ctx)
	if err != nil {
		return nil, err
	}

	nodes.store = store

	return nodes, nil
}

func (n *Nodes) dial(ctx context.Context) (*rendezvous.Client, error) {
	member := n.placement.Store
	member.Scope += "sweep"
	member.Rank = n.Index()
	member.Size = n.Count()

	return rendezvous.Dial(ctx, member)
}

// Index returns this node's number, from 0.
func (n *Nodes) Index() int {
	return n.placement.World.Node
}

// Count returns the number of nodes.
func (n *Nodes) Count() int {
	return max(1, n.placement.World.Nodes)
}

// Err returns the first failure to reach the other nodes. After it, nothing more is exchanged.
func (n *Nodes) Err() error {
	return n.err
}

// Close disconnects from the other nodes.
func (n *Nodes) Close() {
	if n.store != nil {
		n.store.Close()
	}
}

func (n *Nodes) isConnected() bool {
	return n.store != nil && n.err == nil
}

// Exchange sends a value to every node, and returns all of their values in the nodes' order. If the
// others cannot be reached it returns only this node's, and [Nodes.Err] says why.
func Exchange[T any](ctx context.Context, nodes *Nodes, own T) []T {
	if !nodes.isConnected() {
		return []T{own}
	}

	ctx, cancel := context.WithTimeout(ctx, nodes.timeout)
	defer cancel()

	all, err := allGather(ctx, nodes.store, own)
	if err != nil {
		nodes.err = err

		return []T{own}
	}

	return all
}

func allGather[T any](ctx context.Context, store *rendezvous.Client, own T) ([]T, error) {
	encoded, err := json.Marshal(own)
	if err != nil {
		return nil, err
	}

	values, err := store.AllGather(ctx, "exchange", encoded)
	if err != nil {
		return nil, err
	}

	all := make([]T, len(values))
	for node, value := range values {
		if err := json.Unmarshal(value, &all[node]); err != nil {
			return nil, err
		}
	}

	return all, nil
}

// allTrue reports whether a condition holds on every node.
func (n *Nodes) allTrue(ctx context.Context, own bool) bool {
	return !slices.Contains(Exchange(ctx, n, own), false)
}

// RequireSame fails unless every node gives the same lines. The error names the first that differs.
func (n *Nodes) RequireSame(ctx context.Context, what string, lines []string) error {
	// The last line makes a shorter list differ from a longer one.
	all := Exchange(ctx, n, append(slices.Clone(lines), "nothing more"))
	first := all[0]

	for node, theirs := range all {
		for i := range min(len(first), len(theirs)) {
			if theirs[i] != first[i] {
				return failure.Usagef("the nodes disagree on %s: node 0 has %s, and node %d has %s; "+
					"give them the same plugins and --device", what, first[i], node, theirs[i])
			}
		}
	}

	return n.err
}

// Place returns the placement of a job that has so many ranks on this node.
func (n *Nodes) Place(ctx context.Context, ranks int) job.Placement {
	sizes := Exchange(ctx, n, ranks)
	if len(sizes) == 1 {
		return job.Placement{}
	}

	return n.placement.Resized(sizes)
}

// enlist gives a trial its own port and store keys, and a context that ends if the trial fails on
// another node. The caller calls leave when the trial has ended.
func (n *Nodes) enlist(ctx context.Context, t *Trial) (leave func()) {
	t.ctx = ctx
	t.placement = t.Request.Placement

	if n.store == nil {
		return func() {}
	}

	n.enlisted++
	t.failureKey = fmt.Sprintf("failure/%d", n.enlisted)
	t.placement.Store.Scope += fmt.Sprintf("trial-%d/", n.enlisted)

	port, reservation, errPort := launcher.ReservePort()
	t.Fail(errPort)
	t.placement.World.MasterPort = Exchange(ctx, n, port)[0]

	trialCtx, cancel := context.WithCancelCause(ctx)
	t.ctx = trialCtx

	watcher, errDial := n.dial(ctx)
	t.Fail(errDial)

	if errDial == nil {
		go cancelOnFailure(trialCtx, watcher, t.failureKey, cancel)
	}

	return func() {
		cancel(nil)

		if n.isConnected() && t.Err == nil {
			// This releases the server's side of the watch, which would otherwise wait until it times out.
			_ = n.store.Set(ctx, t.failureKey, nil)
		}

		if errPort == nil {
			reservation.Close()
		}
	}
}

// cancelOnFailure waits for any node to set a trial's failure key, and cancels with its text.
func cancelOnFailure(ctx context.Context, watcher *rendezvous.Client, key string, cancel context.CancelCauseFunc) {
	defer watcher.Close()

	for {
		reason, err := watcher.Get(ctx, key)
		if _, timedOut := errors.AsType[*rendezvous.TimeoutError](err); timedOut {
			continue
		}

		if err == nil {
			cancel(errors.New(string(reason)))
		}

		return
	}
}

// agree records the outcome of an action that every node has taken for the trial, and reports
// whether it succeeded everywhere. A failure on any node fails the trial on all.
func (n *Nodes) agree(ctx context.Context, t *Trial, err error) (succeeded bool) {
	t.Fail(err)

	if t.Err != nil && n.isConnected() {
		// The other nodes may be blocked in a collective with our ranks, and so never reach the exchange.
		n.err = n.store.Set(ctx, t.failureKey, []byte(t.Failure()))
	}

	for _, reason := range Exchange(ctx, n, t.Failure()) {
		if reason != "" {
			t.Fail(errors.New(reason))
		}
	}

	return t.Err == nil
}
