package rendezvous

import (
	"net"
	"strconv"
	"testing"
	"time"
)

func TestTheMeetingPortIsLentForEachAttempt(t *testing.T) {
	member := Member{Secret: NewSecret(), Size: 1}

	server, err := Listen("127.0.0.1:0", member.Secret)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()

	member.Address = server.Address()

	join := func(rank int) *Node {
		client, err := Dial(t.Context(), member)

		// The server takes its port back once the last attempt's ranks have ended.
		for deadline := time.Now().Add(time.Minute); err != nil && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)

			client, err = Dial(t.Context(), member)
		}

		if err != nil {
			t.Fatal(err)
		}

		node, err := client.Join(Application{
			Terms:       Terms{MinNodes: 2, MaxNodes: 2, MaxRestarts: 1},
			Ranks:       1,
			NodeRank:    rank,
			Hosting:     rank == 0,
			JoinTimeout: time.Minute,
			WantsPort:   true,
		}, func(string) {})
		if err != nil {
			t.Fatal(err)
		}

		return node
	}

	host := join(0)
	defer host.Close()

	// The second attempt's node 1 is a replacement, which knows only where the nodes meet.
	for attempt := range 2 {
		go func() { _, _ = host.Next(t.Context(), 1, nil) }()

		guest := join(1)

		round, err := guest.Next(t.Context(), 1, nil)
		if err != nil || round.Attempt != attempt {
			t.Fatalf("round %+v, error %v", round, err)
		}

		if got := "127.0.0.1:" + strconv.Itoa(round.MasterPort); got != member.Address {
			t.Fatalf("the ranks are given %s, want %s", got, member.Address)
		}

		rankZero, err := net.Listen("tcp", member.Address)
		if err != nil {
			t.Fatalf("the port is not free: %v", err)
		}

		store, err := Dial(t.Context(), round.Reach(member))
		if err != nil {
			t.Fatalf("the store cannot be reached: %v", err)
		}

		store.Close()
		rankZero.Close()
		guest.Close()
		<-host.Stops()
	}
}
