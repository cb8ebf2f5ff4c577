package network

import (
	"math"

	"github.com/gorun/gorun/internal/analyze/fit"
)

// These constants follow NCCL's own tuning model. Times are in microseconds.
const (
	launchLatency = 7

	// The low-latency (LL) protocol sends a flag with each word. That saves the fences and halves the bandwidth.
	lowLatencyShare          = 0.2
	lowLatencyMaxSaving      = 11.3 // the rest of a slow network's latency is the wire's
	lowLatencyBandwidthShare = 0.5
	lowLatencyLimitInNode    = 141 * gigabytesPerSecond
	lowLatencyLimitAcross    = 35 * gigabytesPerSecond
)

// formulas give the time of each algorithm over two links.
type formulas struct {
	node, network Link
	// nodeCorrection is the measured all-reduce within a node over a ring's. NVSwitch can reduce faster than a ring.
	nodeCorrection func(shape Shape, bytes float64) float64
}

// time is that of the fastest algorithm, which is the one that NCCL aims to choose.
func (f formulas) time(op fit.Operation, shape Shape, bytes float64) float64 {
	switch op {
	case fit.AllToAll, fit.Gather, fit.Scatter:
		return launchLatency + f.direct(shape, bytes)
	case fit.SendReceive:
		return launchLatency + f.pointToPoint(shape, bytes)
	}

	low := f.lowLatency(shape)
	best := min(f.ring(op, shape, bytes), low.ring(op, shape, bytes))

	if op == fit.AllReduce && shape.Nodes > 1 {
		best = min(best, f.tree(shape, bytes), low.tree(shape, bytes))
	}

	return launchLatency + best
}

// lowLatency returns the links as the LL protocol uses them.
func (f formulas) lowLatency(shape Shape) formulas {
	limit := lowLatencyLimitInNode
	if shape.Nodes > 1 {
		limit = lowLatencyLimitAcross
	}

	convert := func(link Link, limit Bandwidth) Link {
		return Link{
			Bandwidth: min(lowLatencyBandwidthShare*link.Bandwidth, limit),
			Latency:   max(lowLatencyShare*link.Latency, link.Latency-lowLatencyMaxSaving),
		}
	}

	return formulas{
		node:           convert(f.node, limit),
		network:        convert(f.network, limit/Bandwidth(shape.GPUsPerNode)),
		nodeCorrection: func(Shape, float64) float64 { return 1 },
	}
}

// ring passes through every rank. There is a ring for each network interface, so a node uses all of them.
func (f formulas) ring(op fit.Operation, shape Shape, bytes float64) float64 {
	bandwidth := Bandwidth(math.Inf(1))
	if shape.GPUsPerNode > 1 {
		bandwidth = f.node.Bandwidth
	}

	if shape.Nodes > 1 {
		bandwidth = min(bandwidth, Bandwidth(shape.GPUsPerNode)*f.network.Bandwidth)
	}

	latency := f.node.hops(shape.Ranks()-shape.Nodes) + f.network.hops(shape.Nodes-1)
	if op == fit.AllReduce {
		latency *= 2 // a reduce-scatter, and then an all-gather
	}

	return latency + bandwidth.timeFor(op.BusFactor(shape.Ranks())*bytes)
}

// tree reduces within each node, and up and down a double binary tree of nodes.
func (f formulas) tree(shape Shape, bytes float64) float64 {
	depth := int(math.Ceil(math.Log2(float64(shape.Nodes))))
	latency := 2 * (f.node.hops(shape.GPUsPerNode-1) + f.network.hops(depth))
	transfer := f.network.Bandwidth.timeFor(treeTraffic(shape.Nodes) * bytes / float64(shape.GPUsPerNode))

	if shape.GPUsPerNode > 1 {
		inNode := f.node.Bandwidth.timeFor(fit.AllReduce.BusFactor(shape.GPUsPerNode) * bytes)
		transfer = max(transfer, inNode*f.nodeCorrection(Shape{1, shape.GPUsPerNode}, bytes))
	}

	// The last term is the time to fill a pipeline whose chunks have the best size.
	return latency + transfer + 2*math.Sqrt(latency*transfer)
}

// treeTraffic is how many times a node sends the buffer. Of two nodes, each has only one neighbour.
func treeTraffic(nodes int) float64 {
	if nodes == 2 {
		return 1
	}

	return 2
}

// direct sends each peer its part. A GPU has only its own network interface for that.
func (f formulas) direct(shape Shape, bytes float64) float64 {
	// NCCL serves this many peers at once.
	const peersPerRound = 8

	part := bytes / float64(shape.Ranks())

	timeOver := func(link Link, peers int) float64 {
		if peers == 0 {
			return 0
		}

		rounds := (peers + peersPerRound - 1) / peersPerRound

		return link.hops(rounds) + link.Bandwidth.timeFor(float64(peers)*part)
	}

	return max(timeOver(f.node, shape.GPUsPerNode-1), timeOver(f.network, shape.Ranks()-shape.GPUsPerNode))
}

func (f formulas) pointToPoint(shape Shape, bytes float64) float64 {
	link := f.node
	if shape.Nodes > 1 {
		link = f.network
	}

	return link.hops(1) + link.Bandwidth.timeFor(bytes)
}

func (l Link) hops(count int) float64 {
	return float64(count) * float64(l.Latency)
}
