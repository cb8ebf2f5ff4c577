package fit

import (
	"math"
	"slices"
	"strings"

	"github.com/gorun/gorun/failure"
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

var operations = []Operation{AllReduce, AllGather, ReduceScatter, AllToAll, Broadcast, Reduce, SendReceive, Gather, Scatter}

// ParseOperation reads our name for an operation, or nccl-tests': all-reduce, all_reduce_perf, AllReduce or sendrecv.
func ParseOperation(text string) (Operation, error) {
	squeeze := strings.NewReplacer("_perf", "", "-", "", "_", "", "recv", "receive").Replace
	if at := slices.IndexFunc(operations, func(op Operation) bool { return squeeze(string(op)) == squeeze(strings.ToLower(text)) }); at >= 0 {
		return operations[at], nil
	}
	var names []string
	for _, op := range operations {
		names = append(names, string(op))
	}
	return "", failure.Unknown("operation", text, names)
}

// cost is an algorithm's time in the α-β model: hops × α + traffic × size / β.
type cost struct{ hops, traffic float64 }

// ring's traffic is also nccl-tests' ratio of bus bandwidth to algorithm bandwidth.
func (op Operation) ring(ranks int) cost {
	p := float64(ranks)
	switch op {
	case AllReduce:
		return cost{2 * (p - 1), 2 * (p - 1) / p}
	case Broadcast, Reduce:
		return cost{p - 1, 1}
	case SendReceive:
		return cost{1, 1}
	}
	return cost{p - 1, (p - 1) / p}
}

// tree is a pipelined binary tree, for the operations that have one.
func (op Operation) tree(ranks int) (cost, bool) {
	depth := math.Ceil(math.Log2(float64(ranks)))
	if op == AllReduce {
		return cost{2 * depth, 2}, true
	}
	return cost{depth, 1}, op == Broadcast || op == Reduce
}
