package cluster

import (
	"cmp"
	"fmt"
	"strings"
)

// The values of --rank-order.
const (
	givenOrder    = "given"
	topologyOrder = "topology"
)

const topologyVariable = "GORUN_TOPOLOGY_ADDR"

// ParseRankOrder reads --rank-order, and reports whether it asks for the network's order.
func ParseRankOrder(text string) (byTopology bool, err error) {
	switch strings.ToLower(text) {
	case "", givenOrder:
		return false, nil
	case topologyOrder:
		return true, nil
	default:
		return false, fmt.Errorf("%.40q is neither %s nor %s", text, givenOrder, topologyOrder)
	}
}

// TopologyAddress returns this node's place in the network, as "spine.leaf.node", or "" if that is not known.
func TopologyAddress(getenv func(string) string) string {
	// Where Slurm knows no switches, it gives the node's name alone.
	fromSlurm := getenv("SLURM_TOPOLOGY_ADDR")
	if !strings.Contains(fromSlurm, ".") {
		fromSlurm = ""
	}

	// A pod fills its variable from labels, which the node may lack.
	own := strings.Trim(getenv(topologyVariable), ". \t\r\n")

	return cmp.Or(own, fromSlurm)
}

// orderByTopology lets the rendezvous renumber this node, unless the user has numbered it.
func (r *Resolution) orderByTopology(request Request, getenv func(string) string) {
	if request.HasOwnNodeRank && r.Place.NodeRank != AnyRank {
		r.Warnings = append(r.Warnings,
			"--node-rank wins over --rank-order topology, so no node is renumbered; leave it out to have that done")

		return
	}

	r.Place.ByTopology = true
	r.Place.Topology = TopologyAddress(getenv)

	if r.Place.Topology == "" {
		r.Warnings = append(r.Warnings, "--rank-order topology: this node's switch is not known; "+
			"set "+topologyVariable+"=spine.leaf.node, or describe the network in Slurm's topology.conf")
	}
}
