package hardware

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/failure"
)

// topology reads from sysfs how the CPUs that gorun may use are grouped.
type topology struct {
	sysfs   string
	allowed []int // in ascending order
}

// read returns the content of a file, whose path is relative to sysfs.
func (t topology) read(path ...string) (string, error) {
	content, err := os.ReadFile(filepath.Join(t.sysfs, filepath.Join(path...)))
	if err != nil {
		return "", failure.Usagef("--numa-binding: %w; leave it out on this machine", err)
	}

	return strings.TrimSpace(string(content)), nil
}

func cpuDir(cpu int) string {
	return fmt.Sprintf("devices/system/cpu/cpu%d", cpu)
}

// allowedIn returns the allowed CPUs that are in a list such as "0-3,8".
func (t topology) allowedIn(list string) []int {
	return slices.DeleteFunc(slices.Clone(t.allowed), func(cpu int) bool { return !inCPUList(list, cpu) })
}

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

// socketOf returns the allowed CPUs in the same package as this one.
func (t topology) socketOf(cpu int) ([]int, error) {
	list, err := t.read(cpuDir(cpu), "topology/core_siblings_list") // despite its name, the whole package

	return t.allowedIn(list), err
}

// cores groups the CPUs by physical core. Where sysfs does not say, each CPU is a core.
func (t topology) cores(cpus []int) [][]int {
	groups, err := groupCPUs(cpus, func(cpu int) (string, error) {
		return t.read(cpuDir(cpu), "topology/thread_siblings_list")
	})
	if err != nil {
		return slices.Collect(slices.Chunk(cpus, 1))
	}

	return groups
}

// coreComplexes groups the CPUs by the last-level cache that they share.
func (t topology) coreComplexes(cpus []int) ([][]int, error) {
	return groupCPUs(cpus, func(cpu int) (string, error) {
		return t.read(t.lastLevelCache(cpu), "shared_cpu_list")
	})
}

// lastLevelCache returns the directory of a CPU's highest cache for data. The kernel numbers the
// caches from index0 on, without gaps.
func (t topology) lastLevelCache(cpu int) string {
	dirOf := func(index int) string { return fmt.Sprintf("%s/cache/index%d", cpuDir(cpu), index) }
	highest, highestLevel := 0, 0

	for index := 0; ; index++ {
		levelText, err := t.read(dirOf(index), "level")
		if err != nil {
			return dirOf(highest)
		}

		level, _ := strconv.Atoi(levelText)
		kind, _ := t.read(dirOf(index), "type")

		if level > highestLevel && kind != "Instruction" {
			highest, highestLevel = index, level
		}
	}
}

// groupCPUs puts CPUs with the same key together. The groups are in the order of their first CPUs.
func groupCPUs(cpus []int, keyOf func(cpu int) (string, error)) ([][]int, error) {
	var groups [][]int

	position := map[string]int{}

	for _, cpu := range cpus {
		key, err := keyOf(cpu)
		if err != nil {
			return nil, err
		}

		if _, seen := position[key]; !seen {
			position[key] = len(groups)
			groups = append(groups, nil)
		}

		groups[position[key]] = append(groups[position[key]], cpu)
	}

	return groups, nil
}
