package remote

import (
	"io"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorun/gorun/internal/cluster"
)

// machine returns a host's network from its name, its addresses, and its ssh connection's client and server.
func machine(name, addresses, client, server string) network {
	n := network{Hostname: name, Namespace: name}
	n.SSHClient, _ = netip.ParseAddr(client)
	n.SSHServer, _ = netip.ParseAddr(server)

	for address := range strings.FieldsSeq(addresses) {
		n.Addresses = append(n.Addresses, netip.MustParsePrefix(address))
	}

	return n
}

func TestTheAddressOfTheFirstHost(t *testing.T) {
	const docker = "172.17.0.1/16 "

	snapshot := machine("b", "192.0.2.2/24", "", "")
	snapshot.Namespace = "a"

	for name, c := range map[string]struct {
		first, other network
		listed, want string
	}{
		"the network that the listed name is on": {
			machine("a", "192.0.2.1/24 198.51.100.1/24", "198.51.100.9", "198.51.100.1"),
			machine("b", "192.0.2.2/24 198.51.100.2/24", "198.51.100.9", "198.51.100.2"),
			"a-ib", "198.51.100.1",
		},
		"the user's own machine, behind a router": {
			machine("a", "192.0.2.1/24", "", ""),
			machine("b", "198.51.100.2/24", "192.0.2.1", "198.51.100.2"),
			"localhost", "192.0.2.1",
		},
		"ssh through a tunnel, and Docker on both": {
			machine("a", docker+"192.0.2.1/24", "127.0.0.1", "127.0.0.1"),
			machine("b", docker+"192.0.2.2/24", "127.0.0.1", "127.0.0.1"),
			"alias", "192.0.2.1",
		},
		"one machine":  {machine("a", "192.0.2.1/24", "", ""), machine("a", "192.0.2.1/24", "", ""), "x", loopback},
		"one snapshot": {machine("a", "192.0.2.1/24", "", ""), snapshot, "x", "192.0.2.1"},
		"no clue":      {machine("a", "192.0.2.1/32", "", ""), machine("b", "192.0.2.2/32", "", ""), "pod", "pod"},
		"no clue, and no name": {
			machine("a", "192.0.2.1/32", "", ""), machine("b", "192.0.2.2/32", "", ""), "localhost", "a",
		},
	} {
		if got := c.other.addressOf(c.first, c.listed); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestTheRendezvousListensOnOneAddressIfThatIsEnough(t *testing.T) {
	first := machine("a", "192.0.2.1/24", "", "")

	for reachedAt, want := range map[string]string{
		"127.0.0.1 127.0.0.1": "127.0.0.1",
		"192.0.2.1":           "192.0.2.1",
		"192.0.2.1 127.0.0.1": "",
		"198.51.100.7":        "", // a proxy's
		"a":                   "",
	} {
		if got := first.listenAddress(strings.Fields(reachedAt)); got != want {
			t.Errorf("%s: got %q, want %q", reachedAt, got, want)
		}
	}
}

func TestForwardedEnvironment(t *testing.T) {
	variables := strings.Fields("PATH=/a NCCL_DEBUG=1 MY_A=1 MY_B=2 OTHER=3 GORUN_TOKEN=t HOME=/h SSH_AUTH_SOCK=s")

	for chosen, want := range map[string]string{
		"":          "NCCL_DEBUG=1",
		"MY_*":      "NCCL_DEBUG=1 MY_A=1 MY_B=2",
		"*":         "NCCL_DEBUG=1 MY_A=1 MY_B=2 OTHER=3",
		"HOME PATH": "PATH=/a NCCL_DEBUG=1 HOME=/h",
	} {
		env := forwardedEnvironment(variables, strings.Fields(chosen))

		prependsPath := slices.Equal(env.Prepend, []string{"PATH=/a"})
		if strings.Join(env.Set, " ") != want || prependsPath == strings.Contains(chosen, "PATH") {
			t.Errorf("-x %s: got %+v, want %s", chosen, env, want)
		}
	}
}

func TestAMessageFromEveryHostIsShownOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shown strings.Builder

		m := &messages{to: &shown, hosts: 3, isLabelled: true}

		for _, said := range []string{"c:some", "a:all", "a:all", "b:all", "a:some", "c:all", "b:all", "c:all"} {
			host, text, _ := strings.Cut(said, ":")
			m.add(host, text)
		}

		time.Sleep(2 * sameMessageDelay)

		m.mu.Lock()
		defer m.mu.Unlock()

		if want := "[a, c] some\nall\nall\n"; shown.String() != want {
			t.Errorf("got %q, want %q", &shown, want)
		}
	})
}

func TestSilenceCountsOnlyWhileAHeartbeatIsAwaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const long = 3 * maxSilentIntervals * heartbeatInterval

		from, peer := io.Pipe()
		defer peer.Close()

		ours := newLink[order, report](from, io.Discard)
		theirs := newLink[report, order](nil, peer)

		var isLost atomic.Bool

		ours.keepAlive(t.Context(), func() { isLost.Store(true) })

		receiveAfter := func(delay time.Duration, expectsHeartbeats bool) {
			time.AfterFunc(delay, func() { theirs.send(order{}) })

			if _, err := ours.receive(expectsHeartbeats); err != nil {
				t.Fatal(err)
			}
		}

		receiveAfter((maxSilentIntervals-1)*heartbeatInterval, true)
		time.Sleep(long)          // on a slow console
		receiveAfter(long, false) // from a suspended peer

		if isLost.Load() {
			t.Fatal("a live peer was taken for lost")
		}

		receiveAfter((maxSilentIntervals+2)*heartbeatInterval, true)

		if !isLost.Load() {
			t.Error("the silence went unnoticed")
		}
	})
}

func TestAHostThatNeverAnswersIsGivenUp(t *testing.T) {
	_, err := dial(t.Context(), cluster.Share{}, []string{"sleep", "600"}, time.Millisecond)
	if err == nil || !strings.Contains(err.Error(), "no answer in 1ms") {
		t.Errorf("got %v", err)
	}
}
