package launcher

import (
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	ownCgroupFile = "/proc/self/cgroup"
	cgroupRoot    = "/sys/fs/cgroup"
	// unifiedHierarchy is the name of cgroup v2's only hierarchy.
	unifiedHierarchy = ""
)

// Cgroups reads a membership file such as /proc/self/cgroup. It yields each hierarchy that may have
// the controller, with the process's group in that hierarchy. The hierarchy of cgroup v2 is "".
func Cgroups(membership, controller string) iter.Seq2[string, string] {
	return func(yield func(hierarchy, group string) bool) {
		text, _ := os.ReadFile(membership) // a system without cgroups has none to yield

		for line := range strings.Lines(string(text)) {
			// A line is ID:CONTROLLERS:GROUP.
			fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
			if len(fields) != 3 {
				continue
			}

			hierarchy, group := fields[1], fields[2]

			hasController := slices.Contains(strings.Split(hierarchy, ","), controller)
			if hierarchy != unifiedHierarchy && !hasController {
				continue
			}

			if !yield(hierarchy, group) {
				return
			}
		}
	}
}

// countOOMKills returns how many processes the kernel has killed for lack of memory in the cgroup
// that the membership file names. root is where the hierarchies are mounted.
func countOOMKills(membership, root string) int {
	total := 0

	for hierarchy, group := range Cgroups(membership, "memory") {
		file := "memory.oom_control"
		if hierarchy == unifiedHierarchy {
			file = "memory.events"
		}

		counters, err := os.ReadFile(filepath.Join(root, hierarchy, group, file))
		if err != nil {
			// A container may have its own group mounted as the root.
			counters, _ = os.ReadFile(filepath.Join(root, hierarchy, file))
		}

		_, rest, _ := strings.Cut(string(counters), "oom_kill ")
		digits, _, _ := strings.Cut(rest, "\n")
		kills, _ := strconv.Atoi(digits) // a kernel without the counter counts as 0
		total += kills
	}

	return total
}
