package cluster

import (
	"github.com/gorun/gorun/failure"
)

// ShareOf returns this node's part of a job's total of ranks, where each node is started by itself. perNode is
// mpirun's -ppn, or 0.
func (p Place) ShareOf(total, perNode int) (int, error) {
	nodes := p.MaxNodes

	switch {
	case nodes <= 1:
		return total, nil // as in MPICH's mpiexec, which comes round to the only host again
	case p.MinNodes < nodes:
		return 0, failure.Usagef(
			"-n fixes the job at %d ranks, and --nnodes MIN:MAX lets it change; give one number of nodes", total)
	case perNode > 0 && perNode*nodes != total:
		return 0, failure.Usagef("-n asks for %d ranks, and %d nodes of %d make %d; change -n or -ppn",
			total, nodes, perNode, perNode*nodes)
	case total%nodes != 0:
		return 0, failure.Usagef("%d ranks cannot be spread evenly over %d nodes; change -n", total, nodes)
	default:
		return total / nodes, nil
	}
}
