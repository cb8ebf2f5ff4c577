package hang

// The nodes of an attempt use these keys of the store:
//
//	status/NODE     a nodeStatus, which the node replaces at each check
//	query/N         the Nth request for snapshots; any node may set it, and every node waits for it
//	answer/N/NODE   the node's snapshots
//
// Nothing here may fail a job, so an error counts as no news. The rendezvous notices a node that is lost.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/gorun/gorun/internal/job/stacks"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
)

const (
	storeTimeout  = 2 * time.Second
	answerTimeout = stacks.Timeout + storeTimeout
	// While it waits for a node's answer, the asker looks this often whether that node has finished instead.
	finishCheckInterval = 500 * time.Millisecond
)

type nodeStatus struct {
	Silence  time.Duration
	Finished bool // its ranks have all succeeded
	Host     string
}

type snapshotFunc func(context.Context, query) []stacks.Rank

// otherNodes is a watcher's link to the job's other watchers.
type otherNodes struct {
	store     rendezvous.Member
	nodeSizes []int

	nextQuery atomic.Int64
	// statusClient is for the monitor's goroutine alone. It is nil until it is needed, and after an error.
	statusClient *rendezvous.Client
}

func newOtherNodes(config Config) *otherNodes {
	store := config.Store
	store.Scope += "hang"
	store.Rank = config.Node
	store.Size = len(config.NodeSizes)

	return &otherNodes{store: store, nodeSizes: config.NodeSizes}
}

func statusKey(node int) string { return fmt.Sprintf("status/%d", node) }

func queryKey(number int64) string { return fmt.Sprintf("query/%d", number) }

func answerKey(number int64, node int) string { return fmt.Sprintf("answer/%d/%d", number, node) }

func (n *otherNodes) close(ctx context.Context, succeeded bool) {
	if succeeded {
		n.publish(ctx, nodeStatus{Finished: true})
	}

	n.closeStatusClient()
}

func (n *otherNodes) closeStatusClient() {
	if n.statusClient != nil {
		n.statusClient.Close()
		n.statusClient = nil
	}
}

func (n *otherNodes) publish(ctx context.Context, status nodeStatus) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()

	if n.statusClient == nil {
		client, err := rendezvous.Dial(ctx, n.store)
		if err != nil {
			return
		}

		n.statusClient = client
	}

	status.Host = launcher.Hostname()

	if setJSON(ctx, n.statusClient, statusKey(n.store.Rank), status) != nil {
		n.closeStatusClient()
	}
}

// areSilent reports whether the other nodes have been silent for the limit too, and this is the one to say so.
func (n *otherNodes) areSilent(ctx context.Context, limit time.Duration) bool {
	if n.statusClient == nil {
		return false
	}

	for node := range n.nodeSizes {
		status, isKnown, err := getJSON[nodeStatus](ctx, n.statusClient, statusKey(node), 0)

		switch {
		case err != nil:
			return false
		case node == n.store.Rank || status.Finished || !isKnown: // a node that has started no rank is silent
		case node < n.store.Rank || status.Silence < limit:
			return false
		}
	}

	return true
}

// answer answers every query, this node's own too, until ctx ends.
func (n *otherNodes) answer(ctx context.Context, snapshot snapshotFunc) {
	client, err := rendezvous.Dial(ctx, n.store)
	if err != nil {
		return
	}
	defer client.Close()

	for {
		number := n.nextQuery.Load()

		wanted, isAsked, err := getJSON[query](ctx, client, queryKey(number), rendezvous.DefaultTimeout)
		if err != nil {
			return
		}

		if !isAsked {
			continue
		}

		n.nextQuery.Add(1)

		if setJSON(ctx, client, answerKey(number, n.store.Rank), snapshot(ctx, wanted)) != nil {
			return
		}
	}
}

// ask returns a snapshot for every rank of the job. Two nodes that ask at once share the answers.
func (n *otherNodes) ask(ctx context.Context, wanted query, snapshot snapshotFunc) []stacks.Rank {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()

	number := n.nextQuery.Load()

	client, err := rendezvous.Dial(ctx, n.store)
	if err == nil {
		defer client.Close()

		err = setJSON(ctx, client, queryKey(number), wanted)
	}

	var ranks []stacks.Rank

	for node := range n.nodeSizes {
		switch {
		case err == nil:
			ranks = append(ranks, n.awaitAnswer(ctx, client, number, node)...)
		case node == n.store.Rank:
			ranks = append(ranks, snapshot(ctx, wanted)...)
		default:
			ranks = append(ranks, n.ranksInState(node, "", stacks.Unreachable)...)
		}
	}

	return ranks
}

// awaitAnswer still finds an answer that has come, once the deadline of ctx has been spent on another node.
func (n *otherNodes) awaitAnswer(ctx context.Context, client *rendezvous.Client, number int64, node int) []stacks.Rank {
	key := answerKey(number, node)

	for {
		status, _, errStatus := getJSON[nodeStatus](ctx, client, statusKey(node), 0)
		if status.Finished {
			return n.ranksInState(node, status.Host, stacks.Exited)
		}

		ranks, isAnswered, errAnswer := getJSON[[]stacks.Rank](ctx, client, key, finishCheckInterval)
		if isAnswered {
			return ranks
		}

		if errors.Join(errStatus, errAnswer, ctx.Err()) != nil {
			return n.ranksInState(node, status.Host, stacks.Unreachable)
		}
	}
}

// ranksInState stands in for the snapshots of a node that gave none.
func (n *otherNodes) ranksInState(node int, host string, state stacks.State) []stacks.Rank {
	first := 0
	for _, size := range n.nodeSizes[:node] {
		first += size
	}

	ranks := make([]stacks.Rank, n.nodeSizes[node])
	for local := range ranks {
		ranks[local] = stacks.Rank{Rank: first + local, Host: host, Process: stacks.Process{State: state}}
	}

	return ranks
}

func setJSON(ctx context.Context, client *rendezvous.Client, key string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}

	return client.Set(ctx, key, data)
}

// getJSON waits for a key for up to the timeout, which may be zero. It is no error if nobody sets it.
func getJSON[T any](
	ctx context.Context, client *rendezvous.Client, key string, timeout time.Duration,
) (value T, isSet bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	data, err := client.Get(ctx, key)
	if _, isTimeout := errors.AsType[*rendezvous.TimeoutError](err); isTimeout {
		return value, false, nil
	}

	if err != nil {
		return value, false, err
	}

	err = json.Unmarshal(data, &value)

	return value, err == nil, err
}
