package pmixhost

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/native/pmix"
	"github.com/gorun/gorun/rendezvous"
)

const (
	// waitForNodes bounds the wait for other nodes, whose ranks may do much before MPI_Init.
	waitForNodes = time.Hour
	// lookupInterval is how often a lookup asks again for a name that has been unpublished.
	lookupInterval = 5 * time.Millisecond
)

// otherNodes is the part of a [pmix.Host] that goes through the job's store.
type otherNodes struct {
	job    pmix.Job
	store  rendezvous.Member
	report func(Report)

	mu        sync.Mutex
	exchanges map[string]int // how many have begun, by their name and ranks
}

func newNodes(job pmix.Job, store rendezvous.Member, report func(Report)) (*otherNodes, error) {
	// A job on one node has no store, but its published names need a place too.
	if store.Address == "" {
		store.Secret = rendezvous.NewSecret()

		server, err := rendezvous.Listen("127.0.0.1:0", store.Secret)
		if err != nil {
			return nil, err
		}

		store.Address = server.Address()
	}

	store.Scope += "pmix"
	store.Size = 1

	return &otherNodes{job: job, store: store, report: report, exchanges: map[string]int{}}, nil
}

// use runs an operation on a connection of its own, since any may wait long and a connection runs one at a time.
// If the store fails it, so does the attempt: a rank would see only a bare status.
func (n *otherNodes) use(member rendezvous.Member, operation func(context.Context, *rendezvous.Client) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), waitForNodes)
	defer cancel()

	client, err := rendezvous.Dial(ctx, member)
	if err == nil {
		defer client.Close()

		err = operation(ctx, client)
	}

	if err != nil && !errors.Is(err, pmix.ErrNotFound) {
		n.report(Report{Problem: "MPI could not reach the other nodes: " + err.Error(), Rank: failure.NoRank})
	}

	return err
}

// Exchange gathers the data of every node that has one of the ranks.
func (n *otherNodes) Exchange(name string, ranks []int, data []byte) (parts [][]byte, err error) {
	nodes := n.nodesOf(ranks)
	if len(nodes) == 1 {
		return [][]byte{data}, nil
	}

	member := n.store
	member.Rank = slices.Index(nodes, n.job.Node)
	member.Size = len(nodes)

	key := n.nextKey(name, ranks)

	err = n.use(member, func(ctx context.Context, client *rendezvous.Client) (err error) {
		parts, err = client.AllGather(ctx, key, data)

		return err
	})

	return parts, err
}

// nodesOf lists the nodes of some ranks, which are in order. No ranks means the whole job.
func (n *otherNodes) nodesOf(ranks []int) []int {
	var nodes []int

	if len(ranks) == 0 {
		for node := range n.job.NodeSizes {
			nodes = append(nodes, node)
		}
	}

	for _, rank := range ranks {
		nodes = append(nodes, n.job.NodeOf(rank))
	}

	return slices.Compact(nodes)
}

// nextKey returns a key that every node in this exchange will choose, and that no other exchange has.
func (n *otherNodes) nextKey(name string, ranks []int) string {
	n.mu.Lock()
	defer n.mu.Unlock()

	signature := fmt.Sprintf("%.16x", sha256.Sum256(fmt.Append(nil, name, ranks)))
	n.exchanges[signature]++

	return fmt.Sprintf("exchange-%s-%d", signature, n.exchanges[signature])
}

// ShareCommitted stores a local rank's addresses.
func (n *otherNodes) ShareCommitted(rank int, data []byte) {
	_ = n.set(committedKey(rank), data) // a failure has been reported
}

// Committed waits for the addresses of another node's rank.
func (n *otherNodes) Committed(rank int) (data []byte, err error) {
	err = n.use(n.store, func(ctx context.Context, client *rendezvous.Client) (err error) {
		data, err = client.Get(ctx, committedKey(rank))

		return err
	})

	return data, err
}

func committedKey(rank int) string { return fmt.Sprint("committed-", rank) }

// nameKey is where a name's entry is kept. The store cannot delete, so an empty value is one that has been unpublished.
func nameKey(name string) string { return "name-" + name }

func (n *otherNodes) set(key string, value []byte) error {
	return n.use(n.store, func(ctx context.Context, client *rendezvous.Client) error {
		return client.Set(ctx, key, value)
	})
}

// Publish stores an entry under a name.
func (n *otherNodes) Publish(name string, entry pmix.Entry) error {
	encoded, err := json.Marshal(entry)
	if err != nil {
		return err
	}

	return n.set(nameKey(name), encoded)
}

// Lookup returns a name's entry, or [pmix.ErrNotFound] if there is still none after the wait.
func (n *otherNodes) Lookup(name string, wait time.Duration) (entry pmix.Entry, err error) {
	err = n.use(n.store, func(ctx context.Context, client *rendezvous.Client) error {
		encoded, err := awaitValue(ctx, client, nameKey(name), wait)
		if err != nil {
			return err
		}

		if err := json.Unmarshal(encoded, &entry); err != nil {
			return err
		}

		if entry.ReadOnce {
			return client.Set(ctx, nameKey(name), nil)
		}

		return nil
	})

	return entry, err
}

// Unpublish removes a name, which must have been published.
func (n *otherNodes) Unpublish(name string) error {
	if _, err := n.Lookup(name, 0); err != nil {
		return err
	}

	return n.set(nameKey(name), nil)
}

// awaitValue returns a key's value once it is not empty.
func awaitValue(ctx context.Context, client *rendezvous.Client, key string, wait time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()

	for {
		value, err := client.Get(ctx, key)
		_, timedOut := errors.AsType[*rendezvous.TimeoutError](err)

		switch {
		case err != nil && !timedOut:
			return nil, err
		case len(value) > 0:
			return value, nil
		case timedOut || ctx.Err() != nil:
			return nil, pmix.ErrNotFound
		}

		time.Sleep(lookupInterval)
	}
}
