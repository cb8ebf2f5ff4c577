package tenants

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/gorun/gorun/internal/tenants"
)

const contextBytes = 8 * mebibyte // on the CPU driver

func TestHAMisMonitorSeesAContainersSettingsAndMemory(t *testing.T) {
	t.Parallel()

	n := newNode(t)
	c := newContainer(t, "GORUN_CPU_DEVICES=2", "CUDA_DEVICE_MEMORY_LIMIT_1=128m", "CUDA_TASK_PRIORITY=0")
	first, second := n.start(c.env), n.start(c.env)
	first.expect("allocate 100", 0)
	second.expect("allocate 40", 0)

	// To this process the second GPU is device 0. The file goes by NVML's index.
	n.start(append(c.env, "CUDA_VISIBLE_DEVICES=1")).expect("allocate 20", 0)

	file := c.await("the memory of both GPUs", func(f cacheFile) bool {
		return f.sum(inSlotBuffers) == 140*mebibyte && f.sum(inSlotBuffers+memoryStride) == 20*mebibyte
	})
	for name, values := range map[string][2]any{
		"devices":       {file.uint64At(atDeviceCount), 2},
		"second UUID":   {file.uuid(1), "GPU-676f7275-6e2d-6370-752d-646576696301"},
		"first limit":   {file.uint64At(atMemoryLimits), 256 * mebibyte},
		"second limit":  {file.uint64At(atMemoryLimits + 8), 128 * mebibyte},
		"compute limit": {file.uint64At(atComputeLimits), 30},
		"priority":      {file.int32At(atPriority), 0},
		"switch":        {file.int32At(atSwitch), 1},
		"running slots": {file.sum(inSlotStatus), 3},
		"last kernel":   {file.uint64At(atLastKernelTime), 0},
	} {
		if values[0] != values[1] {
			t.Errorf("%s: got %v, want %v", name, values[0], values[1])
		}
	}
	c.await("the total", func(f cacheFile) bool {
		return f.sum(inSlotContext) == 2*contextBytes && f.sum(inSlotTotal) == 140*mebibyte+2*contextBytes
	})

	// HAMi 2.8 and 2.9 ignore a directory that has a third entry.
	if entries, err := os.ReadDir(c.dir); err != nil || len(entries) != 2 {
		t.Errorf("the container's directory holds %v (%v)", entries, err)
	}

	first.Kill()
	c.awaitBuffers(40)
}

func TestTheLastProcessTakesItsFiguresWithIt(t *testing.T) {
	t.Parallel()

	c := newContainer(t)
	tenant := newNode(t).start(c.env)
	tenant.expect("allocate 100", 0)
	c.awaitBuffers(100)

	tenant.Finish()
	c.await("no memory in use", func(f cacheFile) bool { return f.sum(inSlotTotal) == 0 && f.sum(inSlotStatus) == 0 })
}

func TestHAMisMonitorSeesLaunches(t *testing.T) {
	t.Parallel()

	// Without a share, or with the scheduler disabled, the figure comes from NVML.
	settings := []string{"CUDA_DEVICE_SM_LIMIT=30", "CUDA_DEVICE_SM_LIMIT=0", "GPU_CORE_UTILIZATION_POLICY=disable"}
	for _, setting := range settings {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()

			c := newContainer(t, setting)
			began := int(time.Now().Unix())
			tenant := newNode(t).start(c.env)

			tenant.ask("busy 1")
			c.await("launches", func(f cacheFile) bool {
				isStamped := f.int32At(atRecentKernel) == 2 && f.uint64At(atLastKernelTime) >= began-1
				return isStamped && f.sum(inSlotUtilisation) > 0
			})

			tenant.ask("busy 0")
			c.await("idleness", func(f cacheFile) bool { return f.sum(inSlotUtilisation) == 0 })
		})
	}
}

func (n *node) awaitBurst(want bool) {
	n.t.Helper()

	n.await("burst is "+strconv.FormatBool(want), func(s tenants.Snapshot) bool {
		return slices.ContainsFunc(s.Tenants, func(t tenants.Tenant) bool { return !t.Outside && t.Burst == want })
	})
}

func TestALiveMonitorsSwitchLiftsTheComputeLimit(t *testing.T) {
	t.Parallel()

	n := newNode(t)
	c := newContainer(t, "GPU_CORE_UTILIZATION_POLICY=default")
	tenant := n.start(c.env)
	c.awaitBuffers(0)
	n.awaitBurst(false)

	for _, isOn := range []int32{0, 1, 0} {
		c.write(atSwitch, isOn)
		n.awaitBurst(isOn == 0)
	}

	// A monitor that has died leaves the launches' signal unanswered.
	tenant.ask("busy 1")
	c.await("launches", func(f cacheFile) bool { return f.int32At(atRecentKernel) == 2 })
	c.write(atRaisedAt, time.Now().Add(-time.Minute).Unix())
	n.awaitBurst(false)

	// It comes back, and stops this container for a higher priority. Turns do that, so launches go on.
	c.write(atRecentKernel, int32(-1))
	n.awaitBurst(true)
	c.await("launches again", func(f cacheFile) bool { return f.int32At(atRecentKernel) == 2 })
}

// awaitUpdates returns once a tenant has been through a whole round of reading and writing the file.
func (c container) awaitUpdates(tenant process) {
	c.t.Helper()

	for round := 1; round <= 2; round++ {
		tenant.expect("allocate 2", 0)
		c.awaitBuffers(2 * round)
	}
}

func TestThePolicyForceIgnoresTheSwitch(t *testing.T) {
	t.Parallel()

	n := newNode(t)
	c := newContainer(t, "GPU_CORE_UTILIZATION_POLICY=force")
	tenant := n.start(c.env)
	c.await("a process", func(f cacheFile) bool { return f.sum(inSlotStatus) == 1 })

	c.write(atSwitch, int32(0))
	c.awaitUpdates(tenant)
	n.awaitBurst(false)
}

func TestAChangedLimitReachesHAMisMonitor(t *testing.T) {
	t.Parallel()

	n := newNode(t)
	c := newContainer(t)
	n.start(c.env)
	snapshot := n.await("a tenant", func(s tenants.Snapshot) bool {
		return len(s.Tenants) == 1 && !s.Tenants[0].Outside
	})

	n.gpu("limit", snapshot.Tenants[0].ID, "--gpu-memory", "128m", "--gpu-compute", "70", "--gpu-priority", "low")
	c.await("the new settings", func(f cacheFile) bool {
		hasLimits := f.uint64At(atMemoryLimits) == 128*mebibyte && f.uint64At(atComputeLimits) == 70
		return hasLimits && f.int32At(atPriority) == 2
	})
}

func TestAProcessWithNoVariablesFindsItsContainersLimits(t *testing.T) {
	t.Parallel()

	n := newNode(t)
	c := newContainer(t)
	n.start(c.env).expect("allocate 200", 0)
	c.awaitBuffers(200)

	bare := n.start([]string{"LD_PRELOAD=" + c.library()})
	bare.expect("total", 256)
	bare.expect("allocate 100", outOfMemory)
}

func TestASpoiledCacheFileLiftsNoLimit(t *testing.T) {
	t.Parallel()

	c := newContainer(t)
	tenant := newNode(t).start(c.env)
	tenant.expect("allocate 200", 0)

	accidents := []func(){
		func() { _ = os.Truncate(c.cache, 0) },
		func() { _ = os.Remove(c.cache) },
		func() { c.write(atMagic, int32(0)) },
		func() { c.write(0, bytes.Repeat([]byte{0x7f}, layoutBytes)) },
	}
	for _, accident := range accidents {
		c.awaitBuffers(200)
		accident()
		tenant.expect("allocate 100", outOfMemory)
	}

	c.awaitBuffers(200)
}

// joinAsHAMiCore does to the file what HAMi-core does as it starts. It returns a function that ends that "process".
func (c container) joinAsHAMiCore() (leave func()) {
	c.write(layoutBytes, uint8(0))
	c.write(atMagic, [3]int32{hamiMagic, 1, 2})

	file, err := os.Open(c.cache)
	if err != nil {
		c.t.Fatal(err)
	}
	defer file.Close()

	mapping, err := syscall.Mmap(int(file.Fd()), 0, layoutBytes, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		c.t.Fatal(err)
	}

	c.write(atSlots, int32(os.Getpid()))
	c.write(atSlots+inSlotBuffers, int64(7*mebibyte))
	c.write(atSlotCount, int32(1))
	return func() { _ = syscall.Munmap(mapping) }
}

// expectUntouched runs a tenant for longer than two of its rounds, and checks that the file stays the same.
func (c container) expectUntouched(tenant process) {
	c.t.Helper()

	before, _ := os.ReadFile(c.cache)
	tenant.expect("allocate 100", 0)
	tenant.expect("allocate 200", outOfMemory)
	tenant.ask("share 1.2")

	if after, _ := os.ReadFile(c.cache); len(before) == 0 || !bytes.Equal(before, after) {
		c.t.Error("the cache file was changed")
	}
}

func TestAFileThatHAMiCoreUsesIsLeftAloneUntilItEnds(t *testing.T) {
	t.Parallel()

	c := newContainer(t)
	leave := c.joinAsHAMiCore()
	c.expectUntouched(newNode(t).start(c.env))

	// Its PID is still in use, as after a container's restart.
	leave()
	c.awaitBuffers(100)
}

func TestAFileOfAnotherLayoutIsLeftAlone(t *testing.T) {
	t.Parallel()

	const bytesOfVersion0 = 1197897

	c := newContainer(t)
	c.write(atMagic, int32(hamiMagic))
	c.write(bytesOfVersion0-1, uint8(0))
	c.expectUntouched(newNode(t).start(c.env))
}
