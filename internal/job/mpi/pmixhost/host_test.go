package pmixhost

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorun/gorun/native/pmix"
	"github.com/gorun/gorun/rendezvous"
)

func TestARankThatWouldLeaveOthersWaitingIsReported(t *testing.T) {
	// An event is a letter for connect, finalise, abort or exit, and a rank.
	for events, want := range map[string]string{
		"c0 c1 f0 f1 e0 e1": "",
		"c0 f0 c0 f0 e0":    "",
		"c0 f0 e1 e0":       "",
		"c0 c1 e1":          "1 ended without calling MPI_Finalize",
		"c0 f0 c0 e0":       "0 ended without calling MPI_Finalize",
		"c0 e1":             "1 ended without calling MPI_Init, in which others wait for it",
		"e1 c0":             "1 ended without calling MPI_Init, in which others wait for it",
		"c0 a0 e0":          "0 called MPI_Abort with code 7",
	} {
		var reported []string

		ranks := newRankStates(func(r Report) { reported = append(reported, fmt.Sprint(r.Rank, " ", r.Problem)) })
		abort := func(rank int) { ranks.Aborted(rank, 7) }
		actions := map[byte]func(int){'c': ranks.Connected, 'f': ranks.Finalized, 'a': abort, 'e': ranks.Exited}

		for event := range strings.FieldsSeq(events) {
			actions[event[0]](int(event[1] - '0'))
		}

		if got := strings.Join(reported, "; "); got != want {
			t.Errorf("%s: got %q, want %q", events, got, want)
		}
	}
}

// threeNodes returns the hosts of a job whose nodes have ranks 0-1, 2 and 3-4.
func threeNodes(t *testing.T) []*otherNodes {
	t.Helper()

	secret := rendezvous.NewSecret()

	store, err := rendezvous.Listen("127.0.0.1:0", secret)
	if err != nil {
		t.Fatal(err)
	}

	t.Cleanup(func() { store.Close() })

	var nodes []*otherNodes

	for node := range 3 {
		job := pmix.Job{NodeSizes: []int{2, 1, 2}, Node: node}
		member := rendezvous.Member{Address: store.Address(), Secret: secret}

		host, err := newNodes(job, member, func(report Report) { t.Errorf("node %d: %+v", node, report) })
		if err != nil {
			t.Fatal(err)
		}

		nodes = append(nodes, host)
	}

	return nodes
}

func TestAnExchangeWaitsOnlyForTheNodesOfItsRanks(t *testing.T) {
	nodes := threeNodes(t)

	var running sync.WaitGroup

	for round := range 2 {
		for _, test := range []struct {
			ranks, nodes []int
			want         string
		}{
			{ranks: nil, nodes: []int{0, 1, 2}, want: "abc"},
			{ranks: []int{0, 1, 4}, nodes: []int{0, 2}, want: "ac"},
			{ranks: []int{2, 3}, nodes: []int{1, 2}, want: "bc"},
			{ranks: []int{3, 4}, nodes: []int{2}, want: "c"},
		} {
			for _, node := range test.nodes {
				running.Go(func() {
					parts, err := nodes[node].Exchange("fence", test.ranks, []byte{byte('a' + node)})
					if got := bytes.Join(parts, nil); err != nil || string(got) != test.want {
						t.Errorf("round %d, ranks %v, node %d: got %q, %v", round, test.ranks, node, got, err)
					}
				})
			}
		}

		running.Wait()
	}
}

func TestANameLastsUntilItIsUnpublishedOrReadOnce(t *testing.T) {
	nodes := threeNodes(t)

	expect := func(name string, wait time.Duration, want string) {
		t.Helper()

		entry, err := nodes[2].Lookup(name, wait)
		if !slices.Equal(entry.Value, []byte(want)) || errors.Is(err, pmix.ErrNotFound) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", name, entry.Value, err, want)
		}
	}

	// A failure of these calls is reported, which fails the test.
	_ = nodes[0].Publish("kept", pmix.Entry{Value: []byte("a")})
	expect("kept", 0, "a")
	expect("kept", 0, "a")

	_ = nodes[0].Unpublish("kept")
	expect("kept", 0, "")
	expect("never", 0, "")

	var publishing sync.WaitGroup

	for _, value := range []string{"first", "second"} {
		publishing.Go(func() { _ = nodes[1].Publish("once", pmix.Entry{Value: []byte(value), ReadOnce: true}) })
		expect("once", time.Minute, value)
		publishing.Wait()
	}

	expect("once", 0, "")
}
