package launcher

import (
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Cgroups reads a file such as /proc/self/cgroup, and yields each hierarchy that may have the
// controller, with the process's group in it. Version 2's hierarchy is "".
func Cgroups(membership, controller string) iter.Seq2[string, string] {
	return func(yield func(hierarchy, group string) bool) {
		groups, _ := os.ReadFile(membership) // without cgroups there is nothing to know
		for line := range strings.Lines(string(groups)) {
			fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
			if len(fields) == 3 && (fields[1] == "" || slices.Contains(strings.Split(fields[1], ","), controller)) && !yield(fields[1], fields[2]) {
				return
			}
		}
	}
}

// countOOMKills returns how many processes the kernel has killed for memory in our cgroup, of either version.
func countOOMKills(membership, root string) (kills int) {
	for hierarchy, group := range Cgroups(membership, "memory") {
		file := map[bool]string{true: "memory.events", false: "memory.oom_control"}[hierarchy == ""]
		counters, err := os.ReadFile(filepath.Join(root, hierarchy, group, file))
		if err != nil { // a container may have its own group mounted as the root
			counters, _ = os.ReadFile(filepath.Join(root, hierarchy, file))
		}
		_, rest, _ := strings.Cut(string(counters), "oom_kill ")
		digits, _, _ := strings.Cut(rest, "\n")
		count, _ := strconv.Atoi(digits)
		kills += count
	}
	return kills
}
