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

const (
	redialPause   = 200 * time.Millisecond
	lookupTimeout = 10 * time.Second

	// A node that cannot reach the rendezvous says so after firstNotice, and then every noticePeriod.
	firstNotice  = time.Second
	noticePeriod = 30 * time.Second
)

// Membership is a node that has joined its job.
type Membership struct {
	*rendezvous.Node
	// Store says how to reach the job's key-value store. The caller adds a scope and a rank.
	Store rendezvous.Member

	server *rendezvous.Server // nil unless this node hosts the rendezvous
}

// Join hosts the rendezvous if that falls to this node, and applies to it. Nodes may start in any
// order. They must all give the same maxRestarts and settings. Say is told of any wait.
func Join(
	ctx context.Context, place Place, ranks, maxRestarts int, settings map[string]string, say func(string),
) (_ *Membership, err error) {
	m := &Membership{Store: rendezvous.Member{Address: place.Endpoint, Size: 1}}

	defer func() {
		if err != nil {
			m.Close()
		}
	}()

	connect := m.connect
	if place.Assigned != nil {
		connect = m.connectAsAssigned
	}

	client, err := connect(ctx, place, say)
	if err != nil {
		return nil, err
	}

	m.Node, err = client.Join(rendezvous.Application{
		Terms: rendezvous.Terms{
			MinNodes:    place.MinNodes,
			MaxNodes:    place.MaxNodes,
			MaxRestarts: maxRestarts,
			Job:         settings,
		},
		Host:        launcher.Hostname(),
		Ranks:       ranks,
		NodeRank:    place.NodeRank,
		Hosting:     m.server != nil,
		WantsPort:   place.LendsPort,
		ByTopology:  place.ByTopology,
		Topology:    place.Topology,
		JoinTimeout: place.JoinTimeout,
		LastCall:    place.LastCall,
		Grace:       place.Grace,
	}, say)
	if err != nil {
		return nil, err
	}

	return m, nil
}

// connect finds the job's secret, hosts the rendezvous if that falls to this node, and dials it.
func (m *Membership) connect(ctx context.Context, place Place, say func(string)) (*rendezvous.Client, error) {
	secret, source, err := Secret(place.TokenFile)
	if err != nil {
		return nil, err
	}

	m.Store.Secret = secret

	if err := m.hostIfChosen(ctx, place); err != nil {
		return nil, err
	}

	client, err := dial(ctx, m.Store, max(place.JoinTimeout, place.ConnectTimeout), say)
	if errors.Is(err, rendezvous.ErrSecret) {
		return nil, failure.Usagef(
			"%w (this node's is from %s); give every node the same GORUN_TOKEN or --token-file", err, source)
	}

	return client, err
}

// Close leaves the job, and stops the rendezvous if this node hosts it.
func (m *Membership) Close() {
	if m.Node != nil {
		m.Node.Close()
	}

	if m.server != nil {
		m.server.Close()
	}
}

// hostIfChosen starts the rendezvous on node 0. Where nodes have no ranks yet, every node on the
// endpoint's machine tries, and the first to bind the port is the host.
func (m *Membership) hostIfChosen(ctx context.Context, place Place) error {
	isUnranked := place.NodeRank == AnyRank
	mustHost := place.NodeRank == 0 || (isUnranked && place.Hosting == AlwaysHost)
	mayHost := isUnranked && place.Hosting == HostIfLocal

	if !mustHost && !mayHost {
		return nil
	}

	host, port, _ := net.SplitHostPort(place.Endpoint) // Resolve joined them
	isLocal := isThisMachine(ctx, host)

	if !mustHost && !isLocal {
		return nil
	}

	// A name may mean loopback here and another address elsewhere, and an address that is not ours
	// may be a proxy's. In both cases, listen on every interface.
	listenOn, dialTo := place.Endpoint, place.Endpoint
	if !isLocal || !isUnambiguous(host) {
		listenOn = ":" + port
		dialTo = "127.0.0.1:" + port
	}

	server, err := rendezvous.Listen(listenOn, m.Store.Secret)
	if err != nil && mustHost {
		return failure.Usagef("node 0 cannot hold the rendezvous: %w; "+
			"choose another --master-port, or check that no other node has --node-rank 0 or is_host=1", err)
	}

	if err == nil {
		m.server = server
		m.Store.Address = dialTo
	}

	return nil
}

// isUnambiguous reports whether the host is one that needs no name service: an IP address, or localhost.
func isUnambiguous(host string) bool {
	_, err := netip.ParseAddr(host)

	return err == nil || host == "localhost"
}

// isThisMachine reports whether the host is known to be this one. A numeric address causes no DNS query.
func isThisMachine(ctx context.Context, host string) bool {
	if host == launcher.Hostname() {
		return true
	}

	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()

	addresses, _ := net.DefaultResolver.LookupIP(ctx, "ip", host) // none, if the name does not resolve

	return slices.ContainsFunc(addresses, isOwnAddress)
}

func isOwnAddress(address net.IP) bool {
	if address.IsLoopback() {
		return true
	}

	interfaces, _ := net.InterfaceAddrs()
	for _, own := range interfaces {
		if network, isIP := own.(*net.IPNet); isIP && network.IP.Equal(address) {
			return true
		}
	}

	return false
}

// dial connects to the rendezvous, and keeps trying while node 0 has not started yet.
func dial(
	ctx context.Context, store rendezvous.Member, timeout time.Duration, say func(string),
) (*rendezvous.Client, error) {
	joining, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	nextNotice := time.Now().Add(firstNotice)

	for {
		client, err := rendezvous.Dial(joining, store)

		isRefusal := errors.Is(err, rendezvous.ErrSecret) || errors.Is(err, rendezvous.ErrProtocol)
		if err == nil || isRefusal {
			return client, err
		}

		if time.Now().After(nextNotice) {
			say(fmt.Sprintf("waiting for node 0 at %s (%v)", store.Address, err))
			nextNotice = time.Now().Add(noticePeriod)
		}

		select {
		case <-time.After(redialPause):
		case <-joining.Done():
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}

			return nil, failure.Errorf(failure.Timeout,
				"gave up after %s waiting for node 0 at %s: %w", timeout, store.Address, err)
		}
	}
}
