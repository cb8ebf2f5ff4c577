package launcher

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// countOOMKills returns how many processes the kernel has killed for memory in our cgroup, of either version.
func countOOMKills(membership, root string) (kills int) {
	groups, _ := os.ReadFile(membership) // without cgroups there is nothing to know
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || (fields[1] != "" && fields[1] != "memory") {
			continue
		}
		file := map[string]string{"": "memory.events", "memory": "memory.oom_control"}[fields[1]]
		counters, err := os.ReadFile(filepath.Join(root, fields[1], fields[2], file))
		if err != nil { // a container may have its own group mounted as the root
			counters, _ = os.ReadFile(filepath.Join(root, fields[1], file))
		}
		_, rest, _ := strings.Cut(string(counters), "oom_kill ")
		digits, _, _ := strings.Cut(rest, "\n")
		count, _ := strconv.Atoi(digits)
		kills += count
	}
	return kills
}
