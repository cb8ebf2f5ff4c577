package job

import (
	"cmp"
	"net"
	"slices"
	"strconv"

	"github.com/gorun/gorun/internal/cluster"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
)

// Placement is a node's place in one attempt.
type Placement struct {
	World launcher.World
	Round rendezvous.Round
	// Store reaches the job's store, under a scope that no other attempt has. It has no address on one node.
	Store rendezvous.Member
	// Fail, if not nil, tells the other nodes of a failure before this node's ranks have all ended.
	Fail func(error)
}

// Resized returns the place of one of several jobs within the attempt, such as a sweep's trial.
// That job's failure does not end the attempt.
func (p Placement) Resized(nodeSizes []int) Placement {
	p.World = withNodeSizes(p.World, nodeSizes)
	p.Round.NodeSizes = nodeSizes
	p.Fail = nil

	return p
}

// worldOf returns what the ranks are told about a round.
func (l Launch) worldOf(round rendezvous.Round) launcher.World {
	world := launcher.World{
		Node:        round.Node,
		MasterAddr:  cmp.Or(l.MasterAddr, round.MasterAddr),
		MasterPort:  cmp.Or(l.MasterPort, round.MasterPort),
		RunID:       cmp.Or(l.RunID, round.RunID),
		Role:        l.Role,
		Attempt:     round.Attempt,
		MaxRestarts: l.MaxRestarts,
	}

	return withNodeSizes(world, round.NodeSizes)
}

// assumedWorld is the world of a dry run, which meets no other node. Unless a list of hosts says
// otherwise, it takes every node to have as many ranks as this one.
// For a job of one node it returns the zero world.
func (l Launch) assumedWorld(ranks int) launcher.World {
	nodes := l.Place.MaxNodes
	if nodes <= 1 {
		return launcher.World{}
	}

	host, portText, _ := net.SplitHostPort(l.Place.Endpoint) // it was made by JoinHostPort
	port, _ := strconv.Atoi(portText)
	world := launcher.World{
		Node:       max(0, l.Place.NodeRank),
		MasterAddr: host,
		MasterPort: port,
		RunID:      l.RunID,
		Role:       l.Role,
	}

	if assigned := l.Place.Assigned; assigned != nil && assigned.Ranks() != cluster.OwnCount {
		return withNodeSizes(world, assigned.NodeSizes)
	}

	return withNodeSizes(world, slices.Repeat([]int{ranks}, nodes))
}

// withNodeSizes sets a world's sizes, and this node's first rank, from each node's number of ranks.
func withNodeSizes(world launcher.World, nodeSizes []int) launcher.World {
	world.Nodes = len(nodeSizes)
	world.LocalSize = nodeSizes[world.Node]
	world.Size = 0

	for node, size := range nodeSizes {
		if node == world.Node {
			world.FirstRank = world.Size
		}

		world.Size += size
	}

	return world
}
