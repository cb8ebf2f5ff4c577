package rendezvous

import (
	"cmp"
	"slices"
	"strings"
)

// OrderByTopology orders nodes so that those under one switch are adjacent, at every level of the network. A ring
// through them then enters and leaves each switch once. It returns the nodes' indices in their new order.
//
// An address names a node's switches from the top down, and then the node, as in "spine1.leaf2.node3". Switches, and
// the nodes under one, keep the order in which they first appear. So the first node stays first, and an order that
// is good already does not change.
func OrderByTopology(addresses []string) []int {
	firstBelow := map[string]int{} // for each switch, by its address, the first node below it
	sortKeys := make([][]int, len(addresses))
	order := make([]int, len(addresses))

	for node, address := range addresses {
		order[node] = node
		path := ""

		for name := range strings.SplitSeq(address, ".") {
			path += name + "."

			if _, isKnown := firstBelow[path]; !isKnown {
				firstBelow[path] = node
			}

			sortKeys[node] = append(sortKeys[node], firstBelow[path])
		}

		sortKeys[node] = append(sortKeys[node], node)
	}

	slices.SortFunc(order, func(a, b int) int { return slices.Compare(sortKeys[a], sortKeys[b]) })

	return order
}

// orderMembers puts the members in the order of their node ranks in the next attempt. The host stays first: it was
// admitted first, and with --node-rank it is node 0.
func (c *coordinator) orderMembers() {
	slices.SortStableFunc(c.members, func(a, b *member) int { return cmp.Compare(a.NodeRank, b.NodeRank) })

	if slices.ContainsFunc(c.members, func(m *member) bool { return !m.ByTopology }) {
		return
	}

	// Nodes without ranks are in the order of their arrival, which would differ from run to run.
	if c.host.NodeRank < 0 {
		slices.SortStableFunc(c.members[1:], func(a, b *member) int { return cmp.Compare(a.Topology, b.Topology) })
	}

	given := slices.Clone(c.members)

	var addresses []string
	for _, m := range given {
		addresses = append(addresses, m.Topology)
	}

	for position, index := range OrderByTopology(addresses) {
		c.members[position] = given[index]
	}
}
