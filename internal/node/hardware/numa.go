package hardware

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/failure"
)

// The values of --numa-binding.
const (
	BindNode      = "node"      // all the CPUs near the rank's GPU
	BindExclusive = "exclusive" // those, divided among the ranks that they are near
)

// NearCPUs gives each local rank the allowed CPUs that sysfs says are near its GPU.
func (d *Device) NearCPUs(mode string, ranks int, allowed []int, sysfs string) ([][]int, error) {
	if d.Kind != CUDA {
		return nil, failure.Usagef("--numa-binding follows each rank's GPU, and this job has none; leave it out")
	}
	near, sharers := make([][]int, ranks), map[string][]int{}
	for rank := range near {
		gpu := d.GPUs[d.Ordinal(rank)]
		path := filepath.Join(sysfs, "bus/pci/devices", strings.ToLower(gpu.PCIBusID), "local_cpulist")
		list, err := os.ReadFile(path)
		if err != nil {
			return nil, failure.Usagef("--numa-binding: %w; leave it out on this machine", err)
		}
		near[rank] = slices.DeleteFunc(slices.Clone(allowed), func(cpu int) bool { return !inCPUList(string(list), cpu) })
		if len(near[rank]) == 0 {
			return nil, failure.Usagef("--numa-binding: none of the CPUs near %s (%s) is in gorun's CPU set; widen the set, or leave the flag out", gpu.UUID, strings.TrimSpace(string(list)))
		}
		sharers[string(list)] = append(sharers[string(list)], rank)
	}
	for _, group := range sharers {
		for i := 0; mode == BindExclusive && i < len(group); i++ {
			cpus := near[group[i]]
			if len(cpus) < len(group) {
				return nil, failure.Usagef("--numa-binding exclusive: %d ranks are near only %d CPUs; use node", len(group), len(cpus))
			}
			near[group[i]] = cpus[i*len(cpus)/len(group) : (i+1)*len(cpus)/len(group)]
		}
	}
	return near, nil
}

// inCPUList reads a list such as "0-3,8".
func inCPUList(list string, cpu int) bool {
	for span := range strings.SplitSeq(strings.TrimSpace(list), ",") {
		first, last, isRange := strings.Cut(span, "-")
		if !isRange {
			last = first
		}
		low, errLow := strconv.Atoi(first)
		if high, errHigh := strconv.Atoi(last); errLow == nil && errHigh == nil && low <= cpu && cpu <= high {
			return true
		}
	}
	return false
}

// ShareCPUs gives each rank an equal run of the CPUs, or one of them if there are too few.
func ShareCPUs(cpus []int, ranks int) (shares [][]int) {
	for rank := 0; rank < ranks && len(cpus) > 0; rank++ {
		each := max(1, len(cpus)/ranks)
		shares = append(shares, cpus[rank*each%len(cpus):][:each])
	}
	return shares
}

// CheckBinding returns an error unless the mode is a value of --numa-binding.
func CheckBinding(mode string) error {
	if mode != BindNode && mode != BindExclusive {
		return failure.Usagef("--numa-binding %s: gorun cannot honour it; use node or exclusive", mode)
	}

	return nil
}
