// Package cluster finds out where this node stands in a job, and joins the job's other nodes.
//
// [Resolve] turns a [Request], which holds torchrun's flags, into a [Place]. What the flags leave
// open comes from the scheduler: an srun step under Slurm, or an indexed Job under Kubernetes. A
// flag beats its PET_* variable ([PETVariable]), which beats the scheduler.
//
// [Join] then meets the other nodes at the place's endpoint. Node 0 hosts the rendezvous, and every
// node proves that it knows the job's [Secret].
//
// A job can also be started on listed hosts: see [ReadHostfile], [Distribute] and package remote. Each
// of its nodes is then given an [Assignment].
package cluster

import "time"

// The defaults are torchrun's, except that its last call is 30 s.
const (
	// StaticPort is where nodes meet when they are given --master-addr.
	StaticPort = 29500
	// DynamicPort is where nodes meet when --rdzv-endpoint names no port.
	DynamicPort = 29400

	DefaultJoinTimeout = 10 * time.Minute
	DefaultLastCall    = 5 * time.Second
)

// AnyRank is the NodeRank of a node that the rendezvous will number.
const AnyRank = -1

// Hosting says whether a node of [AnyRank] hosts the rendezvous. It is --rdzv-conf is_host.
type Hosting int

// The choices.
const (
	HostIfLocal Hosting = iota // if the endpoint is on this machine, and no other node has bound it
	AlwaysHost
	NeverHost
)

// Place is where a node stands in a job.
type Place struct {
	MinNodes int
	MaxNodes int
	// NodeRank is this node's index, or [AnyRank].
	NodeRank int
	// ByTopology lets the rendezvous renumber the nodes by their Topology, which is "spine.leaf.node".
	ByTopology bool
	Topology   string
	// Endpoint is the host:port of the rendezvous. It is empty in a job of one node.
	Endpoint string
	Hosting  Hosting
	// LendsPort says that the endpoint's port is freed for each attempt, to be the ranks' MASTER_PORT.
	LendsPort bool
	// TokenFile holds the job's secret. If it is empty, [Secret] looks elsewhere.
	TokenFile string
	// JoinTimeout is how long to wait for the rendezvous, and for MinNodes nodes.
	JoinTimeout time.Duration
	// ConnectTimeout, if it is longer than JoinTimeout, is how long to wait for the rendezvous.
	ConnectTimeout time.Duration
	// LastCall is how long to wait for more nodes, once MinNodes have joined.
	LastCall time.Duration
	// Grace is the longest that this node should take to end an attempt. Zero sets no limit.
	Grace time.Duration
	// Assigned is nil unless another gorun has started this node.
	Assigned *Assignment
}
