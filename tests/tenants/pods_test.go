//go:build peers

package tenants

import (
	"os"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/tenants"
	"github.com/gorun/gorun/tests/kit"
)

// podNode is a node under HAMi's device plugin. `gorun gpu` runs on its host.
type podNode struct {
	*node
	root, device string
}

func newPodNode(t *testing.T) podNode {
	n := podNode{node: newNode(t), root: t.TempDir(), device: t.TempDir()}
	n.env = append(n.env, "GORUN_CPU_DEVICE_DIR="+n.device, tenants.DirVariable+"="+n.pod("", 0, 0).NodeDir())
	return n
}

func (n podNode) pod(name string, memoryMiB, cores int) kit.Pod {
	return kit.Pod{Name: name, NodeRoot: n.root, MemoryMiB: memoryMiB, Cores: cores, Volumes: []string{n.device}}
}

func (n podNode) command(pod kit.Pod, argv ...string) []string {
	command, err := pod.Command(argv...)
	if err != nil {
		n.t.Fatal(err)
	}
	return command
}

func (n podNode) startPod(pod kit.Pod) process {
	return n.startCommand([]string{kit.CPUDriver()}, n.command(pod, kit.Fixture("limits"), "tenant")...)
}

func (n podNode) runIn(pod kit.Pod, argv ...string) kit.Output {
	return kit.Run(append([]string{kit.CPUDriver()}, n.env...), n.command(pod, argv...)...)
}

func inPod(name string, holds func(tenants.Tenant) bool) func(tenants.Tenant) bool {
	return func(t tenants.Tenant) bool { return t.Pod == name && holds(t) }
}

func TestTwoPodsSideBySide(t *testing.T) {
	n := newPodNode(t)
	small, large := n.pod("small", 128, 20), n.pod("large", 512, 50)
	inSmall, inLarge := n.startPod(small), n.startPod(large)

	inSmall.expect("allocate 64", 0)
	inSmall.expect("allocate 100", outOfMemory)
	inLarge.expect("allocate 300", 0)

	n.awaitTenant("limits", inPod("small", uses(64)))
	n.awaitTenant("limits", inPod("large", uses(300)))
	if shown := n.top(); len(shown.Tenants) != 2 || len(shown.Warnings) != 0 {
		t.Errorf("got %+v", shown)
	}

	inLarge.expect("busy 1", 0)
	expectShare(t, "the small pod's share", inSmall.ask("share 1.5"), 20)

	n.gpu("limit", "small", "--gpu-memory", "256m", "--gpu-compute", "40")
	inSmall.expect("allocate 100", 0)
	inLarge.expect("total", 512)
	expectShare(t, "its new share", inSmall.ask("share 1.5"), 40)

	// HAMi's monitor refuses a directory with more than the library and one cache file.
	if entries, err := os.ReadDir(small.ContainerDir()); err != nil || len(entries) != 2 {
		t.Errorf("the pod's directory has %v (%v)", entries, err)
	}
}

func TestAPodSeesItsNeighbourButCannotChangeIt(t *testing.T) {
	n := newPodNode(t)
	victim := n.startPod(n.pod("victim", 256, 0))
	n.awaitTenant("limits", hasProcesses(1))

	neighbour := n.pod("neighbour", 256, 0)
	expectText(t, n.runIn(neighbour, kit.Gorun(), "gpu", "top").Stdout, "victim")

	refused := n.runIn(neighbour, kit.Gorun(), "gpu", "limit", "victim", "--gpu-memory", "64m")
	if refused.Status != 1 || !strings.Contains(refused.Stderr, "not visible from this container") {
		t.Errorf("got %+v", refused)
	}
	victim.expect("total", 256)
}

func TestDoctorChecksAPod(t *testing.T) {
	n := newPodNode(t)

	report := strings.Join(strings.Fields(n.runIn(n.pod("a", 256, 30), kit.Gorun(), "doctor").Stdout), " ")
	expectText(t, report,
		"ok HAMi drop-in /usr/local/vgpu/libvgpu.so is gorun's library",
		"ok pod's limits the library is preloaded, and CUDA reports the cap of 256 MiB",
		"ok node directory /tmp/vgpulock/gorun")
}

// This runs in a pod only to have a /tmp of its own, where the default cache file is.
func TestARefusalOnTheDefaultCacheInAPodNamesItsCause(t *testing.T) {
	n := newPodNode(t)

	const twoJobs = `export CUDA_DEVICE_MEMORY_SHARED_CACHE=/tmp/cudevshr.cache
		mkfifo /tmp/done
		{ echo allocate 150; cat /tmp/done; } | "$0" tenant |
			{ read ready; read result; echo allocate 150 | "$0" tenant; : >/tmp/done; }`

	output := n.runIn(n.pod("a", 256, 0), "sh", "-c", twoJobs, kit.Fixture("limits"))
	expectText(t, output.Stderr, "158 MiB of other processes count against this one's cap")
}
