package rendezvous

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
)

// store holds the keys and the meetings under way.
type store struct {
	mu       sync.Mutex
	entries  map[string]*entry
	meetings map[meetingID]*meeting
	now      func() time.Time
}

type entry struct {
	value   []byte
	isSet   chan struct{}
	waiters map[int]bool // ranks that asked before it was set, and so will not be the ones to set it
}

type meetingID struct {
	key   string
	round int
}

// meeting is one barrier or gather.
type meeting struct {
	op       string
	size     int
	values   map[int][]byte
	complete chan struct{}
}

func newStore() *store {
	return &store{entries: map[string]*entry{}, meetings: map[meetingID]*meeting{}, now: time.Now}
}

// handle carries out a request, waiting until ctx ends if it must.
func (s *store) handle(ctx context.Context, r request) response {
	if r.Size < 1 || r.Size > MaxGroup || r.Rank < 0 || r.Rank >= r.Size {
		return response{Error: fmt.Sprintf("there is no rank %d among %d", r.Rank, r.Size)}
	}
	if r.Op == opWait {
		return s.await(ctx, r)
	}
	if len(r.Keys) != 1 {
		return response{Error: fmt.Sprintf("%s takes one key, not %d", r.Op, len(r.Keys))}
	}
	switch r.Op {
	case opSet:
		s.set(r.Keys[0], r.Value)
		return response{}
	case opClock:
		return response{Values: [][]byte{strconv.AppendInt(nil, s.now().UnixNano(), 10)}}
	case opGet:
		return s.await(ctx, r)
	case opBarrier, opGather, opAllGather:
		return s.meet(ctx, r)
	}
	return response{Error: fmt.Sprintf("unknown operation %q", r.Op)}
}

// entry needs the lock.
func (s *store) entry(key string) *entry {
	if s.entries[key] == nil {
		s.entries[key] = &entry{isSet: make(chan struct{}), waiters: map[int]bool{}}
	}
	return s.entries[key]
}

func (s *store) set(key string, value []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entry(key)
	e.value = value
	if e.waiters != nil {
		e.waiters = nil
		close(e.isSet)
	}
}

func (s *store) await(ctx context.Context, r request) response {
	s.mu.Lock()
	entries := make([]*entry, len(r.Keys))
	for i, key := range r.Keys {
		if entries[i] = s.entry(key); entries[i].waiters != nil {
			entries[i].waiters[r.Rank] = true
		}
	}
	s.mu.Unlock()
	for _, e := range entries {
		select {
		case <-e.isSet:
		case <-ctx.Done():
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	var unset []string
	var reply response
	for i, e := range entries {
		if e.waiters == nil {
			continue
		}
		if unset = append(unset, r.Keys[i]); len(unset) == 1 {
			reply = response{TimedOut: true, Missing: absent(r.Size, e.waiters)}
		}
	}
	if reply.TimedOut {
		reply.Error = "nobody set " + strings.Join(unset, ", ")
	} else if r.Op == opGet {
		reply.Values = [][]byte{entries[0].value}
	}
	return reply
}

func (s *store) meet(ctx context.Context, r request) response {
	m, err := s.arrive(r)
	if err != nil {
		return response{Error: err.Error()}
	}
	select {
	case <-m.complete:
	case <-ctx.Done():
		s.mu.Lock()
		missing := absent(m.size, m.values)
		s.mu.Unlock()
		if len(missing) > 0 {
			return response{TimedOut: true, Missing: missing, Error: "not every rank came"}
		}
	}
	var reply response
	if r.Op == opAllGather || (r.Op == opGather && r.Rank == 0) {
		reply.Values = make([][]byte, m.size)
		for rank, value := range m.values {
			reply.Values[rank] = value
		}
	}
	return reply
}

func (s *store) arrive(r request) (*meeting, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := meetingID{r.Keys[0], r.Round}
	m := s.meetings[id]
	if m == nil {
		m = &meeting{op: r.Op, size: r.Size, values: map[int][]byte{}, complete: make(chan struct{})}
		s.meetings[id] = m
	}
	if m.op != r.Op || m.size != r.Size {
		return nil, fmt.Errorf("rank %d asks for a %s of %d where others began a %s of %d", r.Rank, r.Op, r.Size, m.op, m.size)
	}
	if _, came := m.values[r.Rank]; came {
		return nil, fmt.Errorf("two processes claim rank %d", r.Rank)
	}
	if m.values[r.Rank] = r.Value; len(m.values) == m.size {
		delete(s.meetings, id)
		close(m.complete)
	}
	return m, nil
}

func absent[T any](size int, present map[int]T) []int {
	var ranks []int
	for rank := range size {
		if _, ok := present[rank]; !ok {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}
