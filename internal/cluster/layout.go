package cluster

// This file decides how many ranks each node gets.

import (
	"slices"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/units"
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

// Demand is how many ranks the user asked for, in a job on listed hosts. A zero field was not given.
type Demand struct {
	Total         int    // -n
	PerHost       string // -ppn or --nproc: a number, or a word such as "gpu"
	Hosts         string // --nnodes
	Oversubscribe bool
}

// OwnCount is the Ranks of a host that counts its GPUs or CPUs itself.
const OwnCount = 0

// Share is one host's part of a job.
type Share struct {
	Host
	Ranks int // or [OwnCount]
}

// Distribute divides a job among hosts. Hosts that get no rank are left out.
func Distribute(hosts []Host, demand Demand) ([]Share, error) {
	hosts, err := firstHosts(hosts, demand.Hosts)
	if err != nil {
		return nil, err
	}

	shares := make([]Share, len(hosts))
	for i, host := range hosts {
		shares[i].Host = host
	}

	if slices.Contains([]string{"gpu", "cpu", "auto"}, strings.ToLower(demand.PerHost)) {
		if demand.Total > 0 {
			return nil, failure.Usagef(
				"-n is the whole job's ranks, and --nproc %s lets each host choose; give one of them", demand.PerHost)
		}

		return shares, nil
	}

	if demand.PerHost != "" {
		if err := setSlots(shares, demand.PerHost); err != nil {
			return nil, err
		}
	}

	if demand.Total == 0 {
		for i := range shares {
			shares[i].Ranks = max(1, shares[i].Slots)
		}

		return shares, nil
	}

	if err := fill(shares, demand); err != nil {
		return nil, err
	}

	return slices.DeleteFunc(shares, func(share Share) bool { return share.Ranks == 0 }), nil
}

// firstHosts returns as many hosts as --nnodes asks for.
func firstHosts(hosts []Host, count string) ([]Host, error) {
	if count == "" {
		return hosts, nil
	}

	fewest, most, err := countNodes(Request{Nodes: count}, slurmJob{})

	switch {
	case err != nil:
		return nil, err
	case fewest < most:
		return nil, failure.Usagef(
			"a job on listed hosts has a fixed size; for --nnodes %s, start one gorun on each node", count)
	case most > len(hosts):
		return nil, failure.Usagef("--nnodes is %d, and the list has %s", most, units.Count(len(hosts), "host"))
	default:
		return hosts[:most], nil
	}
}

// setSlots replaces every host's slots with the ranks that the user wants on each.
func setSlots(shares []Share, perHost string) error {
	slots, err := parseSlots(perHost)
	if err != nil {
		return failure.Usagef("the ranks on each host: %w", err)
	}

	for i := range shares {
		shares[i].Slots = slots

		if err := shares[i].checkSlots(); err != nil {
			return failure.Usagef("with %d ranks on each host, %w", slots, err)
		}
	}

	return nil
}

// fill hands out the job's ranks. Stated slots are filled first, one host after another. The hosts that state none
// share the rest evenly. If there are none of those, and the user allows it, all hosts do.
func fill(shares []Share, demand Demand) error {
	left := demand.Total

	for i := range shares {
		shares[i].Ranks = min(left, shares[i].Slots)
		left -= shares[i].Ranks
	}

	left = spread(shares, left, func(share Share) bool { return share.Slots == 0 })
	if left > 0 && !demand.Oversubscribe {
		return failure.Usagef("-n asks for %d ranks, and the hosts have room for %d; "+
			"lower -n, add hosts, or pass --oversubscribe", demand.Total, demand.Total-left)
	}

	left = spread(shares, left, func(share Share) bool { return share.MaxSlots == 0 || share.Ranks < share.MaxSlots })
	if left > 0 {
		return failure.Usagef("-n asks for %d ranks, and the hosts' max_slots allow %d; lower -n, or add hosts",
			demand.Total, demand.Total-left)
	}

	return nil
}

// spread deals ranks, one at a time, to the hosts that have room. It returns how many are left over.
func spread(shares []Share, ranks int, hasRoom func(Share) bool) int {
	for ranks > 0 && slices.ContainsFunc(shares, hasRoom) {
		for i := range shares {
			if ranks > 0 && hasRoom(shares[i]) {
				shares[i].Ranks++
				ranks--
			}
		}
	}

	return ranks
}
