package fit

import (
	"math"
	"strings"

	"github.com/gorun/gorun/failure/suggest"
)

// Operation is a collective. As in nccl-tests, its size is that of the whole buffer, not of one rank's part.
type Operation string

// The operations.
const (
	AllReduce     Operation = "all-reduce"
	AllGather     Operation = "all-gather"
	ReduceScatter Operation = "reduce-scatter"
	AllToAll      Operation = "all-to-all"
	Broadcast     Operation = "broadcast"
	Reduce        Operation = "reduce"
	SendReceive   Operation = "send-receive"
	Gather        Operation = "gather"
	Scatter       Operation = "scatter"
)

var operations = []Operation{
	AllReduce, AllGather, ReduceScatter, AllToAll, Broadcast, Reduce, SendReceive, Gather, Scatter,
}

// ParseOperation reads gorun's name for an operation, or nccl-tests': all-reduce, all_reduce_perf, AllReduce
// or sendrecv.
func ParseOperation(text string) (Operation, error) {
	normalise := strings.NewReplacer("_perf", "", "-", "", "_", "", "recv", "receive").Replace
	wanted := normalise(strings.ToLower(text))

	var names []string

	for _, op := range operations {
		if normalise(string(op)) == wanted {
			return op, nil
		}

		names = append(names, string(op))
	}

	return "", suggest.Unknown("operation", text, names)
}

// cost is an algorithm's time in the α-β model: hops × α + traffic × size / β.
type cost struct {
	hops    float64
	traffic float64
}

func (op Operation) ringCost(ranks int) cost {
	p := float64(ranks)

	switch op {
	case AllReduce:
		return cost{hops: 2 * (p - 1), traffic: 2 * (p - 1) / p}
	case Broadcast, Reduce:
		return cost{hops: p - 1, traffic: 1}
	case SendReceive:
		return cost{hops: 1, traffic: 1}
	default:
		return cost{hops: p - 1, traffic: (p - 1) / p}
	}
}

// treeCost is that of a pipelined binary tree. It returns false for an operation that has no tree algorithm.
func (op Operation) treeCost(ranks int) (cost, bool) {
	depth := math.Ceil(math.Log2(float64(ranks)))

	switch op {
	case AllReduce:
		return cost{hops: 2 * depth, traffic: 2}, true
	case Broadcast, Reduce:
		return cost{hops: depth, traffic: 1}, true
	default:
		return cost{}, false
	}
}

// BusFactor is nccl-tests' ratio of bus bandwidth to algorithm bandwidth, which is a ring's traffic.
func (op Operation) BusFactor(ranks int) float64 {
	return op.ringCost(ranks).traffic
}
