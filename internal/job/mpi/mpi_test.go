package mpi

import (
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gorun/gorun/internal/job/mpi/pmixhost"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
)

func jobOf(ranks int, env ...string) Job {
	return Job{World: launcher.World{Size: ranks, LocalSize: ranks, Nodes: 1}, Env: env}
}

func TestAStrangerOnThePMIxPortStartsNothing(t *testing.T) {
	gateway := openPMIxGateway(jobOf(2), "gorun-ABCD")
	defer gateway.close()

	gateway.serve(nil, func(report pmixhost.Report) { t.Errorf("the job was failed: %+v", report) })

	for _, greeting := range []string{"", "GET / HTTP/1.0\r\n\r\n", "gorun-", strings.Repeat("x", 2*maxGreetingBytes)} {
		conn, err := net.Dial("tcp", gateway.endpoint.Address)
		if err != nil {
			t.Fatal(err)
		}

		_, _ = io.WriteString(conn, greeting) // the gateway may have hung up already
		_ = conn.(*net.TCPConn).CloseWrite()

		answer, err := io.ReadAll(conn)
		if len(answer) > 0 || (err != nil && !errors.Is(err, syscall.ECONNRESET)) {
			t.Errorf("%.20q got %q, %v", greeting, answer, err)
		}

		conn.Close()
	}

	if gateway.isInUse.Load() {
		t.Error("a stranger was taken for a rank")
	}
}

func TestAGreetingMayComeInPieces(t *testing.T) {
	client, server := net.Pipe()

	go func() {
		for _, piece := range []string{"\x00\x01gorun-", "AB", "CD\x00rest"} {
			_, _ = io.WriteString(client, piece)
		}
	}()

	if received, found := readUntil(server, "gorun-ABCD"); !found || string(received) != "\x00\x01gorun-ABCD\x00rest" {
		t.Errorf("got %q, %v", received, found)
	}
}

func TestNodesAgreeOnANamespaceThatNoOtherAttemptHas(t *testing.T) {
	namespaceOf := func(node, attempt int, secret string) string {
		return newNamespace(Job{
			World: launcher.World{Nodes: 2, Node: node, Attempt: attempt, RunID: "run"},
			Store: rendezvous.Member{Secret: secret},
		})
	}

	first := namespaceOf(0, 0, "a")
	if first != namespaceOf(1, 0, "a") || first == namespaceOf(0, 1, "a") || first == namespaceOf(0, 0, "b") {
		t.Error("it must depend on the attempt and the secret, and not on the node")
	}
}

func TestEveryNodeGetsAShortNameOfItsOwn(t *testing.T) {
	hosts := []string{"a.example.com", "b", "a-node3", "a.example.org"}
	job := Job{World: launcher.World{Nodes: len(hosts)}, Round: rendezvous.Round{NodeHosts: hosts}}

	if got, want := hostNames(job), []string{"a", "b", "a-node3", "a-node3-node3"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestInheritedPMIxIsReplacedOrDropped(t *testing.T) {
	inherited := []string{
		"PMIX_NAMESPACE=slurm", "PMIX_SERVER_URI51=slurm", "PMIX_MCA_psec=munge", "PMIX_INSTALL_PREFIX=/opt",
	}

	for ranks, wantUnset := range map[int][]string{
		1: {"PMIX_NAMESPACE", "PMIX_SERVER_URI51"},
		2: {"PMIX_SERVER_URI51"},
	} {
		env, err := NewEnv(t.Context(), jobOf(ranks, inherited...), ExampleEndpoint())
		if err != nil || !slices.Equal(env.Unset, wantUnset) {
			t.Errorf("%d ranks: unset %q, %v", ranks, env.Unset, err)
		}

		if value, isSet := launcher.LookupEnv(env.Set, "PMIX_MCA_psec"); isSet {
			t.Errorf("%d ranks: the user's PMIX_MCA_psec became %q", ranks, value)
		}
	}
}
