package sweep

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gorun/gorun/internal/hardware"
	"github.com/gorun/gorun/internal/job"
)

// watchSkews is called while none of our ranks runs. What it returns is called when they have ended
// again, and warns of what may have skewed them.
func watchSkews(node *job.Node, device *hardware.Device) func() []string {
	throttling := func() string { return cpuThrottling("/proc/self/cgroup", "/sys/fs/cgroup") }
	throttledBefore, sharedBefore := throttling(), gpuInUse(node, device)
	return func() (warnings []string) {
		if throttling() != throttledBefore {
			warnings = append(warnings, "the CPU quota throttled the job; raise the container's CPU limit, or run fewer ranks")
		}
		if sharedBefore || gpuInUse(node, device) {
			warnings = append(warnings, "other processes were on the GPU; their work is in these times")
		}
		return warnings
	}
}

func gpuInUse(node *job.Node, device *hardware.Device) bool {
	if device.Kind != hardware.CUDA {
		return false
	}
	nvml, err := node.NVML()
	for _, gpu := range device.GPUs {
		if err == nil && nvml.Processes(gpu.UUID) > 0 {
			return true
		}
	}
	return false
}

var throttleCount = regexp.MustCompile(`nr_throttled \d+`)

// cpuThrottling returns text that changes whenever our cgroup, or one above it, is throttled. It reads both versions of cgroups.
func cpuThrottling(membership, root string) (counts string) {
	groups, _ := os.ReadFile(membership) // without cgroups there is no quota
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || (fields[1] != "" && !strings.Contains(","+fields[1]+",", ",cpu,")) {
			continue
		}
		for group := filepath.Join("/", fields[2]); ; group = filepath.Dir(group) {
			stat, _ := os.ReadFile(filepath.Join(root, fields[1], group, "cpu.stat"))
			if counts += string(throttleCount.Find(stat)); group == "/" {
				break
			}
		}
	}
	return counts
}
