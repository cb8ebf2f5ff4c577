// Package network predicts how long a collective takes on a cluster, at any number of nodes and GPUs a node.
//
// A prediction has three parts:
//
//  1. Formulas for NCCL's rings and trees give a time from the latency and bandwidth of two links: the one between
//     a node's GPUs, and each GPU's network interface (algorithms.go).
//  2. Measured tables correct that time. At a measured shape the result is the measurement; between shapes the
//     ratio of measurement to formula is interpolated (correction.go).
//  3. If the model describes switches, flows that share an uplink lower the network's bandwidth (switches.go).
//
// [Fit] makes a model from tables (fit.go), and [Load] reads one from a file or a preset (file.go).
package network

import (
	"fmt"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/analyze/fit"
	"github.com/gorun/gorun/units"
)

// Model describes a cluster. Its file is this struct in YAML.
type Model struct {
	Schema int    `yaml:"schema"`
	Name   string `yaml:"name,omitempty"`
	Source string `yaml:"source,omitempty"`

	GPU       string `yaml:"gpu,omitempty"`
	GPUMemory Memory `yaml:"gpu_memory,omitempty"`

	// NodeLink joins a node's GPUs, and Network is each GPU's own interface. One that was not measured is nil.
	NodeLink *Link     `yaml:"node_link,omitempty,flow"`
	Network  *Link     `yaml:"network,omitempty,flow"`
	Switches *Switches `yaml:"switches,omitempty"`

	Measured []Table `yaml:"measured,omitempty"`
}

// Link is the cost of one hop of a ring.
type Link struct {
	Bandwidth Bandwidth `yaml:"bandwidth"`
	Latency   Latency   `yaml:"latency"`
}

// Shape is how a set of ranks lies on the cluster.
type Shape struct {
	Nodes       int `yaml:"nodes"         json:"nodes"`
	GPUsPerNode int `yaml:"gpus_per_node" json:"gpus_per_node"`
}

// Ranks counts the ranks, at one for each GPU.
func (s Shape) Ranks() int { return s.Nodes * s.GPUsPerNode }

func (s Shape) String() string { return fmt.Sprintf("%d×%d", s.Nodes, s.GPUsPerNode) }

// Job is the whole job, whose other groups compete for the uplinks.
type Job struct {
	Shape

	Order Order
}

// Group is the ranks that take part in a collective.
type Group struct {
	Shape

	// NodeStride is the distance between the numbers of the group's nodes: 1 if they are consecutive.
	NodeStride int
}

// World returns the group of all the job's ranks.
func (j Job) World() Group { return Group{Shape: j.Shape, NodeStride: 1} }

// GroupOf places a list of global ranks, which is not empty. An uneven group counts by its fullest node.
func (j Job) GroupOf(ranks []int) Group {
	ranksOnNode := map[int]int{}
	first, last := j.Nodes, 0

	var group Group

	for _, rank := range ranks {
		node := rank / j.GPUsPerNode
		ranksOnNode[node]++

		group.GPUsPerNode = max(group.GPUsPerNode, ranksOnNode[node])
		first = min(first, node)
		last = max(last, node)
	}

	group.Nodes = len(ranksOnNode)
	group.NodeStride = max(1, (last-first)/max(1, group.Nodes-1))

	return group
}

// Check fails if the job is too large, or needs a link that the model lacks.
func (m *Model) Check(job Job) error {
	switch s := m.Switches; {
	case job.Ranks() > maxRanks:
		return failure.Usagef("the job has %d ranks, over the limit of %d", job.Ranks(), maxRanks)
	case s != nil && s.leaves(job)*s.uplinks() > maxUplinks:
		return failure.Usagef("the job's leaves have over %d uplinks; check the cluster's switches", maxUplinks)
	case job.Nodes > 1 && m.Network == nil:
		return failure.Usagef("cluster %s has no network, so it cannot model %d nodes; "+
			"fit it on a table of several nodes too, or add `network:` to its file", m.Name, job.Nodes)
	case job.GPUsPerNode > 1 && m.NodeLink == nil:
		return failure.Usagef("cluster %s has no link between a node's GPUs, so it cannot model %d a node; "+
			"fit it on a table of one node too, or add `node_link:` to its file", m.Name, job.GPUsPerNode)
	default:
		return nil
	}
}

// Warnings say where a job goes beyond what was measured.
func (m *Model) Warnings(job Job) []string {
	// Up to this multiple of the measured nodes, a cluster tends to have the same tiers of switches.
	const nearbyScale = 4

	var largest Shape
	for _, table := range m.Measured {
		largest.Nodes = max(largest.Nodes, table.Nodes)
		largest.GPUsPerNode = max(largest.GPUsPerNode, table.GPUsPerNode)
	}

	if len(m.Measured) == 0 {
		return []string{"cluster " + m.Name + " has no measured table, so its times are from formulas alone"}
	}

	var warnings []string

	if job.Nodes > nearbyScale*largest.Nodes {
		warnings = append(warnings, fmt.Sprintf("cluster %s was measured on up to %s, and is extrapolated to %d",
			m.Name, units.Count(largest.Nodes, "node"), job.Nodes))
	}

	if job.GPUsPerNode > largest.GPUsPerNode {
		warnings = append(warnings, fmt.Sprintf("cluster %s was measured with up to %d GPUs a node, not %d",
			m.Name, largest.GPUsPerNode, job.GPUsPerNode))
	}

	return warnings
}

// Time returns a collective's microseconds in a job that has passed [Model.Check]. The size is that of
// nccl-tests' size column: the whole buffer.
func (m *Model) Time(job Job, group Group, op fit.Operation, bytes float64) float64 {
	return m.Timer(job, group, op)(bytes)
}

// Timer is [Model.Time] for many sizes, since working out the load on the switches takes a while.
func (m *Model) Timer(job Job, group Group, op fit.Operation) func(bytes float64) float64 {
	if group.Ranks() == 1 {
		return func(float64) float64 { return 0 }
	}

	loaded := m.formulas()
	loaded.network.Bandwidth /= Bandwidth(m.Switches.slowdown(job, group, op))

	return func(bytes float64) float64 {
		return loaded.time(op, group.Shape, bytes) * m.correction(op, group.Shape, bytes)
	}
}

// formulas returns the model's formulas for an idle network.
func (m *Model) formulas() formulas {
	f := formulas{nodeCorrection: func(shape Shape, bytes float64) float64 {
		return m.correction(fit.AllReduce, shape, bytes)
	}}

	if m.NodeLink != nil {
		f.node = *m.NodeLink
	}

	if m.Network != nil {
		f.network = *m.Network
	}

	return f
}
