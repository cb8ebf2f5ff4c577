package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"
)

// store holds the keys, and the collectives that are waiting for ranks.
type store struct {
	now func() time.Time

	mu          sync.Mutex
	entries     map[string]*entry
	collectives map[collectiveID]*collective
}

// entry is a key that has been set, or that ranks are waiting for.
type entry struct {
	value []byte
	isSet bool
	set   chan struct{} // closed when it is first set
	// waiters counts each rank's requests for the key while it is not set. A time-out does not name those
	// ranks as missing. A request still counts after its own time-out, but not if its client died waiting.
	waiters map[int]int
}

// collectiveID tells apart the collectives that are repeated under one key.
type collectiveID struct {
	key      string
	sequence int
}

// collective is one barrier or gather.
type collective struct {
	op       string
	size     int
	values   map[int][]byte // of the ranks that have arrived
	complete chan struct{}
}

func newStore() *store {
	return &store{now: time.Now, entries: map[string]*entry{}, collectives: map[collectiveID]*collective{}}
}

// handle carries out a request. If the request must wait, it does so until ctx ends.
func (s *store) handle(ctx context.Context, r request) response {
	validSize := r.Size >= 1 && r.Size <= MaxGroup
	validRank := r.Rank >= 0 && r.Rank < r.Size

	if !validSize || !validRank {
		return response{Error: fmt.Sprintf("there is no rank %d among %d", r.Rank, r.Size)}
	}

	if r.Op != opWait && len(r.Keys) != 1 {
		return response{Error: fmt.Sprintf("%s takes one key, not %d", r.Op, len(r.Keys))}
	}

	switch r.Op {
	case opSet:
		s.set(r.Keys[0], r.Value)

		return response{}
	case opClock:
		return response{Values: [][]byte{strconv.AppendInt(nil, s.now().UnixNano(), 10)}}
	case opGet, opWait:
		return s.waitForKeys(ctx, r)
	case opBarrier, opGather, opAllGather:
		return s.waitForRanks(ctx, r)
	default:
		return response{Error: fmt.Sprintf("unknown operation %q", r.Op)}
	}
}

// forget drops the keys and collectives whose key is stale.
func (s *store) forget(isStale func(key string) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()

	maps.DeleteFunc(s.entries, func(key string, _ *entry) bool { return isStale(key) })
	maps.DeleteFunc(s.collectives, func(id collectiveID, _ *collective) bool { return isStale(id.key) })
}

// entryLocked finds or makes the key's entry.
func (s *store) entryLocked(key string) *entry {
	if s.entries[key] == nil {
		s.entries[key] = &entry{set: make(chan struct{}), waiters: map[int]int{}}
	}

	return s.entries[key]
}

func (s *store) set(key string, value []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()

	e := s.entryLocked(key)
	e.value = value

	if !e.isSet {
		e.isSet = true
		e.waiters = nil
		close(e.set)
	}
}

// waitForKeys answers a get or a wait.
func (s *store) waitForKeys(ctx context.Context, r request) response {
	entries := s.addWaiter(r)

	for _, e := range entries {
		select {
		case <-e.set:
		case <-ctx.Done():
		}
	}

	if errors.Is(context.Cause(ctx), errClientGone) {
		s.removeWaiter(r, entries)

		return response{Error: errClientGone.Error()}
	}

	return s.describeKeys(r, entries)
}

// addWaiter returns the entries of the request's keys, and counts it as waiting for those that are not set.
func (s *store) addWaiter(r request) []*entry {
	s.mu.Lock()
	defer s.mu.Unlock()

	entries := make([]*entry, len(r.Keys))

	for i, key := range r.Keys {
		entries[i] = s.entryLocked(key)
		if !entries[i].isSet {
			entries[i].waiters[r.Rank]++
		}
	}

	return entries
}

// removeWaiter undoes addWaiter, and drops an entry that nobody else has asked for.
func (s *store) removeWaiter(r request, entries []*entry) {
	s.mu.Lock()
	defer s.mu.Unlock()

	for i, e := range entries {
		if e.isSet {
			continue
		}

		e.waiters[r.Rank]--
		if e.waiters[r.Rank] == 0 {
			delete(e.waiters, r.Rank)
		}

		if len(e.waiters) == 0 && s.entries[r.Keys[i]] == e {
			delete(s.entries, r.Keys[i])
		}
	}
}

// describeKeys returns the response to a get or a wait that has stopped waiting.
func (s *store) describeKeys(r request, entries []*entry) response {
	s.mu.Lock()
	defer s.mu.Unlock()

	var (
		unset   []string
		missing []int // for the first of those keys
	)

	for i, e := range entries {
		if e.isSet {
			continue
		}

		if len(unset) == 0 {
			missing = missingRanks(r.Size, e.waiters)
		}

		unset = append(unset, r.Keys[i])
	}

	switch {
	case len(unset) > 0:
		return response{TimedOut: true, Missing: missing, Error: "nobody set " + strings.Join(unset, ", ")}
	case r.Op == opGet:
		return response{Values: [][]byte{entries[0].value}}
	default:
		return response{}
	}
}

// waitForRanks answers a barrier or a gather.
func (s *store) waitForRanks(ctx context.Context, r request) response {
	c, err := s.arrive(r)
	if err != nil {
		return response{Error: err.Error()}
	}

	select {
	case <-c.complete:
	case <-ctx.Done():
		if missing := s.stopWaiting(ctx, r, c); len(missing) > 0 {
			return response{TimedOut: true, Missing: missing, Error: "not every rank came"}
		}
	}

	getsValues := r.Op == opAllGather || (r.Op == opGather && r.Rank == 0)
	if !getsValues {
		return response{}
	}

	// A complete collective no longer changes, so this needs no lock.
	values := make([][]byte, c.size)
	for rank, value := range c.values {
		values[rank] = value
	}

	return response{Values: values}
}

// arrive adds the rank to its collective, and completes the collective if the rank is the last.
func (s *store) arrive(r request) (*collective, error) {
	s.mu.Lock()
	defer s.mu.Unlock()

	id := collectiveID{key: r.Keys[0], sequence: r.Sequence}

	c := s.collectives[id]
	if c == nil {
		c = &collective{op: r.Op, size: r.Size, values: map[int][]byte{}, complete: make(chan struct{})}
		s.collectives[id] = c
	}

	if c.op != r.Op || c.size != r.Size {
		return nil, fmt.Errorf("rank %d asks for a %s of %d where others began a %s of %d",
			r.Rank, r.Op, r.Size, c.op, c.size)
	}

	if _, hasArrived := c.values[r.Rank]; hasArrived {
		return nil, fmt.Errorf("two processes claim rank %d", r.Rank)
	}

	c.values[r.Rank] = r.Value

	if len(c.values) == c.size {
		delete(s.collectives, id)
		close(c.complete)
	}

	return c, nil
}

// stopWaiting returns the ranks that the collective lacks. A rank whose client died no longer counts as
// arrived, so that the others can name it, and another process can take its place.
func (s *store) stopWaiting(ctx context.Context, r request, c *collective) []int {
	s.mu.Lock()
	defer s.mu.Unlock()

	isComplete := len(c.values) == c.size
	if !isComplete && errors.Is(context.Cause(ctx), errClientGone) {
		delete(c.values, r.Rank)
	}

	id := collectiveID{key: r.Keys[0], sequence: r.Sequence}
	if len(c.values) == 0 && s.collectives[id] == c {
		delete(s.collectives, id)
	}

	return missingRanks(c.size, c.values)
}

// missingRanks lists the numbers below size that are not keys of present.
func missingRanks[T any](size int, present map[int]T) []int {
	var missing []int

	for rank := range size {
		if _, isPresent := present[rank]; !isPresent {
			missing = append(missing, rank)
		}
	}

	return missing
}
