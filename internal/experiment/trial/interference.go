package trial

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/launcher"
)

const (
	cgroupMembership = "/proc/self/cgroup"
	cgroupRoot       = "/sys/fs/cgroup"

	cpuQuotaThrottled = "the CPU quota throttled the job; raise the container's CPU limit, or run fewer ranks"
)

var throttleCount = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`nr_throttled \d+`)
})

// interferenceWatch notices what may have distorted a group's times: a CPU quota, or other
// processes on the GPU. A throttled GPU clock is reported by the job itself, for each case.
type interferenceWatch struct {
	node    *job.Node
	variant *Variant

	throttleCountsBefore string
	gpuInUseBefore       bool
}

// watchInterference begins a watch. None of gorun's ranks may be running.
func watchInterference(node *job.Node, variant *Variant) *interferenceWatch {
	w := &interferenceWatch{node: node, variant: variant}
	w.throttleCountsBefore = cpuThrottleCounts(cgroupMembership, cgroupRoot)
	w.gpuInUseBefore = w.gpuInUse()

	return w
}

// warnings returns what has interfered since the watch began. The ranks must have ended.
func (w *interferenceWatch) warnings() []string {
	var warnings []string

	if cpuThrottleCounts(cgroupMembership, cgroupRoot) != w.throttleCountsBefore {
		warnings = append(warnings, cpuQuotaThrottled)
	}

	if w.gpuInUseBefore || w.gpuInUse() {
		warnings = append(warnings, job.OthersOnGPU)
	}

	return warnings
}

func (w *interferenceWatch) gpuInUse() bool {
	return w.node.InUse(w.variant.Device, w.variant.Request.Ranks)
}

// cpuThrottleCounts returns text that changes whenever this process's cgroup, or one above it, is
// throttled. It reads both versions of cgroups.
func cpuThrottleCounts(membership, root string) string {
	var counts strings.Builder

	for hierarchy, own := range launcher.Cgroups(membership, "cpu") {
		for group := filepath.Join("/", own); ; group = filepath.Dir(group) {
			// A group that has no such file has no quota.
			stat, _ := os.ReadFile(filepath.Join(root, hierarchy, group, "cpu.stat"))
			counts.Write(throttleCount().Find(stat))

			if group == "/" {
				break
			}
		}
	}

	return counts.String()
}
