// Package cluster finds a node's place in a job of several nodes, and joins it.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
)

// Defaults of torchrun's, apart from its last call of 30 s.
const (
	StaticPort         = 29500
	DynamicPort        = 29400
	DefaultJoinTimeout = 10 * time.Minute
	DefaultLastCall    = 5 * time.Second
)

const (
	redialPause  = 200 * time.Millisecond
	waitingEvery = 30 * time.Second
)

// Place is where a node stands in a job.
type Place struct {
	MinNodes, MaxNodes    int
	NodeRank              int    // -1 to be given one
	Endpoint              string // host:port of node 0
	TokenFile             string
	JoinTimeout, LastCall time.Duration
}

// Membership is a node that has joined.
type Membership struct {
	*rendezvous.Node
	// Store says how to reach the job's store, apart from a scope and a rank.
	Store  rendezvous.Member
	server *rendezvous.Server
}

// Join hosts the rendezvous if that falls to this node, and applies to it. Nodes may start in any order.
func Join(ctx context.Context, place Place, ranks, maxRestarts int, job map[string]string, say func(string)) (*Membership, error) {
	secret, source, err := Secret(place.TokenFile)
	if err != nil {
		return nil, err
	}
	m := &Membership{Store: rendezvous.Member{Address: place.Endpoint, Secret: secret, Size: 1}}
	if err := m.host(ctx, place); err != nil {
		return nil, err
	}
	client, err := dial(ctx, m.Store, place.JoinTimeout, say)
	if errors.Is(err, rendezvous.ErrSecret) {
		err = failure.Usagef("%w (this node's is from %s); give every node the same GORUN_TOKEN or --token-file", err, source)
	}
	if err == nil {
		m.Node, err = client.Join(rendezvous.Application{
			Terms: rendezvous.Terms{MinNodes: place.MinNodes, MaxNodes: place.MaxNodes, MaxRestarts: maxRestarts, Job: job},
			Host:  launcher.Hostname(), Ranks: ranks, NodeRank: place.NodeRank, Hosting: m.server != nil,
			JoinTimeout: place.JoinTimeout, LastCall: place.LastCall,
		}, say)
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// host starts the server on node 0 or, without node ranks, on the first node to bind the endpoint.
func (m *Membership) host(ctx context.Context, place Place) (err error) {
	name, port, _ := net.SplitHostPort(place.Endpoint)
	if place.NodeRank > 0 {
		return nil
	}
	isLocal := isThisMachine(ctx, name)
	if place.NodeRank < 0 && !isLocal {
		return nil
	}
	// A name may mean loopback here and something else to the others, and an address may be a proxy's.
	address := place.Endpoint
	if _, errParse := netip.ParseAddr(name); (errParse != nil && name != "localhost") || !isLocal {
		address, m.Store.Address = ":"+port, "127.0.0.1:"+port
	}
	if m.server, err = rendezvous.Listen(address, m.Store.Secret); err != nil && place.NodeRank == 0 {
		return failure.Usagef("node 0 cannot hold the rendezvous: %w; choose another --master-port, or check that no other node has --node-rank 0", err)
	} else if err != nil {
		m.Store.Address = place.Endpoint
	}
	return nil
}

// isThisMachine makes no DNS query for a numeric address.
func isThisMachine(ctx context.Context, name string) bool {
	if name == launcher.Hostname() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupIP(ctx, "ip", name) // a name that does not resolve is not known to be ours
	own, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(addresses, func(address net.IP) bool {
		return address.IsLoopback() || slices.ContainsFunc(own, func(a net.Addr) bool { return a.(*net.IPNet).IP.Equal(address) })
	})
}

func dial(ctx context.Context, store rendezvous.Member, timeout time.Duration, say func(string)) (*rendezvous.Client, error) {
	joining, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for nextWord := time.Now().Add(time.Second); ; {
		client, err := rendezvous.Dial(joining, store)
		if err == nil || errors.Is(err, rendezvous.ErrSecret) || errors.Is(err, rendezvous.ErrProtocol) {
			return client, err
		}
		if time.Now().After(nextWord) {
			nextWord = time.Now().Add(waitingEvery)
			say(fmt.Sprintf("waiting for node 0 at %s (%v)", store.Address, err))
		}
		select {
		case <-time.After(redialPause):
		case <-joining.Done():
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
			return nil, failure.Errorf(failure.Timeout, "gave up after %s waiting for node 0 at %s: %w", timeout, store.Address, err)
		}
	}
}

// Close leaves the job, and stops the server if it is here.
func (m *Membership) Close() {
	if m.Node != nil {
		m.Node.Close()
	}
	if m.server != nil {
		m.server.Close()
	}
}
