package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/gorun/gorun/rendezvous"
)

// assignedDialTimeout is how long an assigned node waits for the rendezvous to answer.
const assignedDialTimeout = 10 * time.Second

// Assignment is a node's place in a job on listed hosts. The gorun that started the hosts has decided it, so it
// replaces whatever flags or a scheduler would say.
type Assignment struct {
	// ByAgent says that the node is run by an agent, for a gorun on another host.
	ByAgent bool
	// InputIsTyped says that the agent's standard input comes from that gorun's terminal.
	InputIsTyped bool

	NodeRank  int
	NodeSizes []int // each node's number of ranks, or [OwnCount]
	Endpoint  string
	Secret    string
	// Server is the rendezvous, on node 0 of several. It listens before any other node is started.
	Server *rendezvous.Server
}

// IsAgents reports whether there is an assignment, and an agent runs it.
func (a *Assignment) IsAgents() bool { return a != nil && a.ByAgent }

// Ranks returns this node's number of ranks, or [OwnCount].
func (a *Assignment) Ranks() int { return a.NodeSizes[a.NodeRank] }

// resolveAssigned is [Resolve] for a request that has an assignment.
func resolveAssigned(request Request) (Resolution, error) {
	assigned := request.Assigned
	nodes := len(assigned.NodeSizes)
	place := Place{MinNodes: nodes, MaxNodes: nodes, JoinTimeout: DefaultJoinTimeout, Assigned: assigned}

	warnings, err := applyRendezvousConf(&place, request.Conf)
	if err != nil {
		return Resolution{}, err
	}

	resolved := Resolution{Place: place, Warnings: warnings}

	if nodes == 1 {
		alone := Request{MasterAddr: request.MasterAddr, MasterPort: request.MasterPort, LocalAddr: request.LocalAddr}
		err = resolved.placeAlone(alone)

		return resolved, err
	}

	resolved.Place.NodeRank = assigned.NodeRank
	resolved.Place.Endpoint = assigned.Endpoint
	resolved.Place.LendsPort = true

	if assigned.NodeRank == 0 {
		resolved.MasterAddr = withoutBrackets(request.LocalAddr)
	}

	return resolved, nil
}

// connectAsAssigned dials the rendezvous just once. That is listening already, so a failure means a firewall or a
// wrong address.
func (m *Membership) connectAsAssigned(ctx context.Context, place Place, _ func(string)) (*rendezvous.Client, error) {
	m.Store.Secret = place.Assigned.Secret
	m.server = place.Assigned.Server

	dialling, cancel := context.WithTimeout(ctx, max(assignedDialTimeout, place.ConnectTimeout))
	defer cancel()

	client, err := rendezvous.Dial(dialling, m.Store)

	switch {
	case err == nil:
		return client, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	default:
		return nil, fmt.Errorf("cannot reach the first host: %w; "+
			"give its address as --master-addr, and a port that its firewall allows as --master-port", err)
	}
}
