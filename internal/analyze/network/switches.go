package network

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gorun/gorun/internal/analyze/fit"
)

// Switches describes a network of two tiers: nodes under leaf switches, and each leaf's uplinks to the spines.
type Switches struct {
	NodesPerLeaf int `yaml:"nodes_per_leaf"`
	// NICsPerNode counts a node's network interfaces.
	NICsPerNode int `yaml:"nics_per_node"`
	// Oversubscription is the bandwidth of a leaf's nodes over that of its uplinks.
	Oversubscription float64 `yaml:"oversubscription"`
	// Uplinks counts a leaf's uplinks. If it is 0, they are about as fast as a network interface.
	Uplinks int     `yaml:"uplinks,omitempty"`
	Routing Routing `yaml:"routing,omitempty"`
}

// Routing is how flows are given uplinks.
type Routing string

// The kinds of routing. The default is ECMP.
const (
	// ECMP hashes each flow to an uplink, so flows may collide while other uplinks are idle.
	ECMP Routing = "ecmp"
	// Fair spreads a leaf's flows evenly over its uplinks.
	Fair Routing = "fair"
)

// Order is how a job's nodes are numbered.
type Order string

// The orders.
const (
	// Topology numbers the nodes of each leaf consecutively.
	Topology Order = "topology"
	// Interleaved deals the nodes out to the leaves in turn. It is the worst order that a scheduler can give.
	Interleaved Order = "interleaved"
)

// WithRouting returns a copy of a model that has switches.
func (m *Model) WithRouting(routing Routing) *Model {
	changed := *m
	changed.Switches = new(*m.Switches)
	changed.Switches.Routing = routing

	return &changed
}

// flow is one connection of a ring, between two leaves.
type flow struct {
	fromLeaf, toLeaf int
}

// slowdown returns how many times longer the network takes than with uplinks to spare. It is at least 1.
//
// Flows share a link max-min fairly. A collective's flows are of one size and it ends with the slowest. Under
// max-min fairness those are the flows of the most loaded link, which split it equally, so only that link matters.
// The job's other groups of the same shape are taken to run the same collective at the same time.
func (s *Switches) slowdown(job Job, group Group, op fit.Operation) float64 {
	if s == nil || group.Nodes == 1 || job.Nodes <= s.NodesPerLeaf {
		return 1
	}

	if op == fit.AllToAll {
		return max(1, s.allToAllLoad(job, group)/s.leafCapacity())
	}

	// NCCL opens at least two channels, so a lone GPU splits its traffic between two flows.
	flowsPerGPU := 1
	if group.GPUsPerNode == 1 {
		flowsPerGPU = 2
	}

	flows := s.ringFlows(job, group, job.GPUsPerNode*flowsPerGPU)
	flowsPerUplink := float64(flowsPerGPU) * s.leafCapacity() / float64(s.uplinks()) // at full speed

	if s.Routing == Fair {
		return max(1, s.fairLoad(flows)/flowsPerUplink)
	}

	// The mean is over a fixed sample of hashes, so that a prediction can be repeated.
	const (
		maxSamples = 2000
		maxHashes  = 1 << 21
	)

	random := rand.New(rand.NewPCG(1, 1))
	samples := min(maxSamples, 1+maxHashes/(len(flows)+s.leaves(job)*s.uplinks()))
	total := 0.0

	for range samples {
		total += max(1, s.hashedLoad(flows, s.leaves(job), random)/flowsPerUplink)
	}

	return total / float64(samples)
}

// leafCapacity is the bandwidth of a leaf's uplinks, in network interfaces.
func (s *Switches) leafCapacity() float64 {
	return float64(s.NodesPerLeaf*s.NICsPerNode) / s.Oversubscription
}

func (s *Switches) uplinks() int {
	if s.Uplinks > 0 {
		return s.Uplinks
	}

	return max(1, int(math.Round(s.leafCapacity())))
}

// leaves counts the leaves that the job fills.
func (s *Switches) leaves(job Job) int {
	return (job.Nodes + s.NodesPerLeaf - 1) / s.NodesPerLeaf
}

func (s *Switches) leafOf(job Job, node int) int {
	if job.Order == Interleaved {
		return node % s.leaves(job)
	}

	return node / s.NodesPerLeaf
}

// member returns the node that is some places after a node, round the ring of its own group.
func (g Group) member(node, places int) int {
	position := node / g.NodeStride % g.Nodes

	return node + ((position+places)%g.Nodes-position)*g.NodeStride
}

// ringFlows returns the flows that leave a leaf when every node sends to the next of its ring.
func (s *Switches) ringFlows(job Job, group Group, flowsPerNode int) []flow {
	var flows []flow

	for node := range job.Nodes {
		next := group.member(node, 1) % job.Nodes

		if hop := (flow{s.leafOf(job, node), s.leafOf(job, next)}); hop.fromLeaf != hop.toLeaf {
			flows = append(flows, slices.Repeat([]flow{hop}, flowsPerNode)...)
		}
	}

	return flows
}

// fairLoad returns the flows on the busiest uplink. A leaf of a ring receives as many flows as it sends.
func (s *Switches) fairLoad(flows []flow) float64 {
	sent := map[int]int{}
	most := 0

	for _, f := range flows {
		sent[f.fromLeaf]++
		most = max(most, sent[f.fromLeaf])
	}

	return math.Ceil(float64(most) / float64(s.uplinks()))
}

// hashedLoad returns the flows on the busiest link, up to a spine or down from one, under one random hash.
func (s *Switches) hashedLoad(flows []flow, leaves int, random *rand.Rand) float64 {
	uplinks := s.uplinks()
	up := make([]int, leaves*uplinks)
	down := make([]int, leaves*uplinks)

	for _, f := range flows {
		spine := random.IntN(uplinks)
		up[f.fromLeaf*uplinks+spine]++
		down[f.toLeaf*uplinks+spine]++
	}

	return float64(max(slices.Max(up), slices.Max(down)))
}

// allToAllLoad returns the traffic that leaves a full leaf, in network interfaces. There are so many flows that
// any routing spreads them evenly.
func (s *Switches) allToAllLoad(job Job, group Group) float64 {
	elsewhere := 0

	for places := 1; places < group.Nodes; places++ {
		if s.leafOf(job, group.member(0, places)) != 0 {
			elsewhere++
		}
	}

	return float64(s.NodesPerLeaf*job.GPUsPerNode*elsewhere) / float64(group.Nodes-1)
}
