package hardware

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/native/cuda"
)

// The values of --numa-binding.
const (
	BindNode      = "node"      // all the CPUs of the GPU's NUMA node
	BindExclusive = "exclusive" // those CPUs, divided among the ranks of that NUMA node
)

// CheckBinding returns an error unless the mode is a value of --numa-binding.
func CheckBinding(mode string) error {
	if mode != BindNode && mode != BindExclusive {
		return failure.Usagef("--numa-binding %s: gorun cannot honour it; use node or exclusive", mode)
	}

	return nil
}

// NearCPUs gives each local rank those of the allowed CPUs that are near its GPU. It reads the
// machine's topology under sysfs, which is normally /sys.
func (d *Device) NearCPUs(mode string, ranks int, allowed []int, sysfs string) ([][]int, error) {
	if d.Kind != CUDA {
		return nil, failure.Usagef("--numa-binding follows each rank's GPU, and this job has none; leave it out")
	}

	near := make([][]int, ranks)
	ranksByNode := map[int][]int{} // a NUMA node is known by its first allowed CPU

	for rank := range near {
		cpus, err := cpusNear(d.GPUs[d.Ordinal(rank)], allowed, sysfs)
		if err != nil {
			return nil, err
		}

		near[rank] = cpus
		ranksByNode[cpus[0]] = append(ranksByNode[cpus[0]], rank)
	}

	if mode != BindExclusive {
		return near, nil
	}

	for _, sharers := range ranksByNode {
		cpus := near[sharers[0]]
		if len(cpus) < len(sharers) {
			return nil, failure.Usagef(
				"--numa-binding exclusive: %d ranks are near only %d CPUs; use node", len(sharers), len(cpus))
		}

		for i, rank := range sharers {
			near[rank] = cpus[i*len(cpus)/len(sharers) : (i+1)*len(cpus)/len(sharers)]
		}
	}

	return near, nil
}

// cpusNear returns the allowed CPUs on the GPU's NUMA node. There is at least one.
func cpusNear(gpu cuda.Device, allowed []int, sysfs string) ([]int, error) {
	path := filepath.Join(sysfs, "bus/pci/devices", strings.ToLower(gpu.PCIBusID), "local_cpulist")

	content, err := os.ReadFile(path)
	if err != nil {
		return nil, failure.Usagef("--numa-binding: %w; leave it out on this machine", err)
	}

	list := strings.TrimSpace(string(content))

	var near []int

	for _, cpu := range allowed {
		if inCPUList(list, cpu) {
			near = append(near, cpu)
		}
	}

	if len(near) == 0 {
		return nil, failure.Usagef("--numa-binding: none of the CPUs near %s (%s) is in gorun's CPU set; "+
			"widen the set, or leave the flag out", gpu.UUID, list)
	}

	return near, nil
}

// inCPUList reports whether the CPU is in a list such as "0-3,8".
func inCPUList(list string, cpu int) bool {
	for span := range strings.SplitSeq(list, ",") {
		first, last, isRange := strings.Cut(span, "-")
		if !isRange {
			last = first
		}

		low, errLow := strconv.Atoi(first)
		high, errHigh := strconv.Atoi(last)

		if errLow == nil && errHigh == nil && low <= cpu && cpu <= high {
			return true
		}
	}

	return false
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
