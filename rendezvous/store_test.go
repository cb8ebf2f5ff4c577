package rendezvous

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// onEachRank runs the function for all of the clients at once.
func onEachRank(t *testing.T, clients []*Client, run func(*Client) error) {
	t.Helper()

	var ranks sync.WaitGroup

	for _, client := range clients {
		ranks.Go(func() {
			if err := run(client); err != nil {
				t.Errorf("rank %d: %v", client.Rank(), err)
			}
		})
	}

	ranks.Wait()
}

// shortDeadline returns a context for an operation that is expected to time out.
func shortDeadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	t.Cleanup(cancel)

	return ctx
}

// waitingOperations has one of each kind of operation that waits for other ranks.
var waitingOperations = map[string]func(context.Context, *Client) error{
	"barrier": func(ctx context.Context, c *Client) error { return c.Barrier(ctx, "b") },
	"wait":    func(ctx context.Context, c *Client) error { return c.Wait(ctx, "w") },
	"gather": func(ctx context.Context, c *Client) error {
		_, err := c.Gather(ctx, "g", nil)

		return err
	},
	"get": func(ctx context.Context, c *Client) error {
		_, err := c.Get(ctx, "k")

		return err
	},
}

// size counts the store's keys and collectives.
func (s *store) size() int {
	s.mu.Lock()
	defer s.mu.Unlock()

	return len(s.entries) + len(s.collectives)
}

func TestGetWaitsForSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		id := []byte{0, 255}

		onEachRank(t, newNetwork(t).dialRanks(t, "", 4), func(c *Client) error {
			if c.Rank() == 0 {
				time.Sleep(time.Second)

				return errors.Join(c.Set(t.Context(), "id", id), c.Set(t.Context(), "empty", nil))
			}

			value, err := c.Get(t.Context(), "id")
			if !bytes.Equal(value, id) {
				return fmt.Errorf("got %v, %w", value, err)
			}

			return c.Wait(t.Context(), "id", "empty")
		})
	})
}

func TestCollectivesRepeatUnderOneName(t *testing.T) {
	const ranks = 8

	server := listen(t)

	onEachRank(t, dialRanksOverTCP(t, server, ranks), func(c *Client) error {
		for step := range 50 {
			own := []byte{byte(c.Rank()), byte(step)}

			gathered, gatherErr := c.Gather(t.Context(), "g", own)
			all, allGatherErr := c.AllGather(t.Context(), "a", own)
			barrierErr := c.Barrier(t.Context(), "b")

			if err := errors.Join(gatherErr, allGatherErr, barrierErr); err != nil {
				return err
			}

			onlyRootGathered := (c.Rank() == 0) == (len(gathered) == ranks)
			if !onlyRootGathered || !bytes.Equal(all[5], []byte{5, byte(step)}) {
				return fmt.Errorf("step %d: gathered %v and %v", step, gathered, all)
			}
		}

		return nil
	})

	if left := server.store.size(); left != 0 {
		t.Errorf("the store still has %d collectives", left)
	}
}

func TestDeadlinesNameTheMissingRanks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clients := newNetwork(t).dialRanks(t, "", 6)

		for name, operation := range waitingOperations {
			onEachRank(t, []*Client{clients[0], clients[4]}, func(c *Client) error {
				err := operation(shortDeadline(t), c)
				isOverdue := errors.Is(err, context.DeadlineExceeded)
				if !isOverdue || !strings.HasSuffix(err.Error(), "missing ranks 1-3, 5") {
					return fmt.Errorf("%s: %w", name, err)
				}

				return nil
			})
		}
	})
}

func TestARankThatDiesWaitingIsForgotten(t *testing.T) {
	for name, operation := range waitingOperations {
		synctest.Test(t, func(t *testing.T) {
			network := newNetwork(t)
			clients := network.dialRanks(t, "", 3)

			time.AfterFunc(time.Second, func() { clients[1].Close() })

			if err := operation(t.Context(), clients[1]); err == nil {
				t.Fatalf("%s succeeded on a closed connection", name)
			}

			synctest.Wait()

			if left := network.server.store.size(); left != 0 {
				t.Errorf("%s: the store still has %d entries", name, left)
			}

			wantError(t, operation(shortDeadline(t), clients[0]), "missing ranks 1-2")
		})
	}
}

func TestScopesAreApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := newNetwork(t)
		first := network.dialRanks(t, "first", 1)[0]
		second := network.dialRanks(t, "second", 1)[0]

		if err := first.Set(t.Context(), "k", []byte("v")); err != nil {
			t.Fatal(err)
		}

		_, err := second.Get(shortDeadline(t), "k")
		wantError(t, err, "nobody set second/k")
	})
}

func TestCancelEndsAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)

		err := newNetwork(t).dialRanks(t, "", 2)[0].Barrier(ctx, "b")
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want %v", err, context.Canceled)
		}
	})
}

func TestRanksThatDisagreeAreTold(t *testing.T) {
	s := newStore()

	barrier := request{Op: opBarrier, Keys: []string{"b"}, Size: 3}
	if reply := s.handle(shortDeadline(t), barrier); !slices.Equal(reply.Missing, []int{1, 2}) {
		t.Errorf("got %+v, want ranks 1 and 2 missing", reply)
	}

	for want, r := range map[string]request{
		"two processes claim rank 0":  barrier,
		"others began a barrier of 3": {Op: opBarrier, Keys: []string{"b"}, Rank: 1, Size: 2},
		"no rank 3":                   {Op: opBarrier, Keys: []string{"b"}, Rank: 3, Size: 3},
		"takes one key":               {Op: opGet, Size: 1},
	} {
		if reply := s.handle(t.Context(), r); !strings.Contains(reply.Error, want) {
			t.Errorf("got %+v, want %q", reply, want)
		}
	}
}

func TestClockOffset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := newNetwork(t)
		network.server.store.now = func() time.Time { return time.Now().Add(-time.Hour) }

		offset, err := network.dialRanks(t, "", 1)[0].ClockOffset(t.Context())
		if err != nil || offset != -time.Hour {
			t.Errorf("got %v, %v; want -1h", offset, err)
		}
	})
}
