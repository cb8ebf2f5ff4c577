package sweep

import (
	"os"
	"path/filepath"
	"regexp"

	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
)

// watchSkews is called while none of our ranks runs. What it returns is called when they have ended
// again, and warns of what may have skewed them.
func watchSkews(node *job.Node, device *hardware.Device, ranks int) func() []string {
	throttling := func() string { return cpuThrottling("/proc/self/cgroup", "/sys/fs/cgroup") }
	throttledBefore, sharedBefore := throttling(), node.InUse(device, ranks)
	return func() (warnings []string) {
		if throttling() != throttledBefore {
			warnings = append(warnings, "the CPU quota throttled the job; raise the container's CPU limit, or run fewer ranks")
		}
		if sharedBefore || node.InUse(device, ranks) {
			warnings = append(warnings, job.OthersOnGPU)
		}
		return warnings
	}
}

var throttleCount = regexp.MustCompile(`nr_throttled \d+`)

// cpuThrottling returns text that changes whenever our cgroup, or one above it, is throttled. It reads both versions of cgroups.
func cpuThrottling(membership, root string) (counts string) {
	for hierarchy, own := range launcher.Cgroups(membership, "cpu") {
		for group := filepath.Join("/", own); ; group = filepath.Dir(group) {
			stat, _ := os.ReadFile(filepath.Join(root, hierarchy, group, "cpu.stat"))
			if counts += string(throttleCount.Find(stat)); group == "/" {
				break
			}
		}
	}
	return counts
}
