package hardware

import (
	"slices"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
)

// The values of --numa-binding, which are torchrun's.
const (
	BindNode        = "node"         // all the CPUs of the GPU's NUMA node
	BindSocket      = "socket"       // all the CPUs of that node's socket
	BindExclusive   = "exclusive"    // the node's cores, divided among its ranks
	BindCoreComplex = "core-complex" // those of the node's CPUs that share one last-level cache
)

var bindings = []string{BindNode, BindSocket, BindExclusive, BindCoreComplex}

// CheckBinding returns an error unless the mode is a value of --numa-binding.
func CheckBinding(mode string) error {
	if !slices.Contains(bindings, mode) {
		return failure.Usagef("--numa-binding %s: %s", mode, suggest.Hint(mode, bindings))
	}

	return nil
}

// NearCPUs gives each local rank those of the allowed CPUs that are near its GPU. It reads the
// machine's topology under sysfs, which is normally /sys.
func (d *Device) NearCPUs(mode string, ranks int, allowed []int, sysfs string) ([][]int, error) {
	if d.Kind != CUDA {
		return nil, failure.Usagef("--numa-binding follows each rank's GPU, and this job has none; leave it out")
	}

	machine := topology{sysfs: sysfs, allowed: allowed}
	near := make([][]int, ranks)
	ranksByNode := map[int][]int{} // a NUMA node is known by its first allowed CPU

	for rank := range near {
		gpu := d.GPUs[d.Ordinal(rank)]

		list, err := machine.read("bus/pci/devices", strings.ToLower(gpu.PCIBusID), "local_cpulist")
		if err != nil {
			return nil, err
		}

		cpus := machine.allowedIn(list)
		if len(cpus) == 0 {
			return nil, failure.Usagef("--numa-binding: none of the CPUs near %s (%s) is in gorun's CPU set; "+
				"widen the set, or leave the flag out", gpu.UUID, list)
		}

		near[rank] = cpus
		ranksByNode[cpus[0]] = append(ranksByNode[cpus[0]], rank)
	}

	for _, sharers := range ranksByNode {
		choices, err := bindingChoices(mode, machine, near[sharers[0]], len(sharers))
		if err != nil {
			return nil, err
		}

		for i, rank := range sharers {
			near[rank] = choices[i%len(choices)]
		}
	}

	return near, nil
}

// bindingChoices returns the sets of CPUs that the ranks of one NUMA node take in turn.
func bindingChoices(mode string, machine topology, node []int, ranks int) ([][]int, error) {
	switch mode {
	case BindSocket:
		socket, err := machine.socketOf(node[0])

		return [][]int{socket}, err
	case BindExclusive:
		return divideCores(machine.cores(node), ranks)
	case BindCoreComplex:
		complexes, err := machine.coreComplexes(node)
		slices.SortStableFunc(complexes, func(a, b []int) int { return len(b) - len(a) }) // the largest first

		return complexes, err
	default:
		return [][]int{node}, nil
	}
}

// divideCores gives each rank an equal run of whole cores, and the first ranks those that are left
// over. If there are fewer cores than ranks, it divides their hardware threads instead.
func divideCores(cores [][]int, ranks int) ([][]int, error) {
	pieces := cores
	if len(cores) < ranks {
		pieces = slices.Collect(slices.Chunk(slices.Concat(cores...), 1))
	}

	if len(pieces) < ranks {
		return nil, failure.Usagef("--numa-binding exclusive: %d ranks are near only %d CPUs; use node",
			ranks, len(pieces))
	}

	each, leftOver := len(pieces)/ranks, len(pieces)%ranks
	shares := make([][]int, ranks)

	for rank := range shares {
		count := each
		if rank < leftOver {
			count++
		}

		shares[rank] = slices.Concat(pieces[:count]...)
		slices.Sort(shares[rank])
		pieces = pieces[count:]
	}

	return shares, nil
}

// ShareCPUs gives each rank an equal run of the CPUs. If there are too few, ranks take one each, in turn.
func ShareCPUs(cpus []int, ranks int) [][]int {
	if len(cpus) == 0 {
		return nil
	}

	var shares [][]int

	for rank := range ranks {
		each := max(1, len(cpus)/ranks)
		first := rank * each % len(cpus)
		shares = append(shares, cpus[first:first+each])
	}

	return shares
}
