package tenants

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// The offsets at which HAMi's monitor reads its cache file, as of HAMi 4707fb0 and v2.9.0.
const (
	atMagic          = 0
	atMajorVersion   = 4
	atDeviceCount    = 56
	atUUIDs          = 64
	atMemoryLimits   = 1600
	atComputeLimits  = 1728
	atSlots          = 1856
	atSlotCount      = 2008896
	atSwitch         = 2008900
	atRecentKernel   = 2008904
	atPriority       = 2008908
	atLastKernelTime = 2008912
	layoutBytes      = 2008952

	uuidBytes = 96
	slotBytes = 1960
	maxSlots  = 1024

	// Within a slot. Each of these is followed by the same for the next device.
	inSlotContext     = 8
	inSlotBuffers     = 24
	inSlotTotal       = 40
	memoryStride      = 64
	inSlotUtilisation = 1176
	inSlotStatus      = 1928

	hamiMagic = 19920718
)

// atRaisedAt is gorun's own: when it last raised the value at atRecentKernel.
const atRaisedAt = layoutBytes + 8

// container has the directory and the variables that HAMi's device plugin gives one.
type container struct {
	t     *testing.T
	dir   string
	cache string
	env   []string
}

func newContainer(t *testing.T, env ...string) container {
	dir := t.TempDir()
	c := container{t: t, dir: dir, cache: filepath.Join(dir, "0b7c5e1a-52f0-4c0e-9d55-6f1f0c3a9e77.cache")}
	if err := os.Symlink(kit.Optimized(), c.library()); err != nil {
		t.Fatal(err)
	}

	// The name is this test's alone, and so finds the files that it leaves in /dev/shm.
	name := "GORUN_JOB_NAME=" + dir
	t.Cleanup(func() { removeRegionWith(name) })

	c.env = slices.Concat([]string{
		name,
		"LD_PRELOAD=" + c.library(),
		"CUDA_DEVICE_MEMORY_SHARED_CACHE=" + c.cache,
		"CUDA_DEVICE_MEMORY_LIMIT_0=256m",
		"CUDA_DEVICE_SM_LIMIT=30",
	}, env)
	return c
}

func removeRegionWith(setting string) {
	files, _ := filepath.Glob("/dev/shm/gorun-pod-*.env")
	for _, file := range files {
		if text, _ := os.ReadFile(file); strings.Contains(string(text), setting+"\n") {
			os.Remove(file)
			os.Remove(strings.TrimSuffix(file, ".env"))
		}
	}
}

func (c container) library() string {
	return filepath.Join(c.dir, "libvgpu.so")
}

// cacheFile is the content of a cache file that the monitor would accept.
type cacheFile []byte

func (f cacheFile) int32At(offset int) int {
	return int(int32(binary.NativeEndian.Uint32(f[offset:])))
}

func (f cacheFile) uint64At(offset int) int {
	return int(binary.NativeEndian.Uint64(f[offset:]))
}

func (f cacheFile) uuid(device int) string {
	return string(bytes.TrimRight(f[atUUIDs+device*uuidBytes:][:uuidBytes], "\x00"))
}

// sum adds up a field of every slot in use. Like v2.9.0, it does not look at a slot's status.
func (f cacheFile) sum(inSlot int) int {
	total := 0
	for slot := range min(f.int32At(atSlotCount), maxSlots) {
		total += f.uint64At(atSlots + slot*slotBytes + inSlot)
	}
	return total
}

// await waits until the monitor would accept the file, and it satisfies a condition.
func (c container) await(what string, holds func(cacheFile) bool) cacheFile {
	c.t.Helper()

	var file cacheFile
	isTrue := eventually(func() bool {
		file, _ = os.ReadFile(c.cache)
		isValid := len(file) >= layoutBytes && file.int32At(atMagic) == hamiMagic && file.int32At(atMajorVersion) == 1
		return isValid && holds(file)
	})
	if !isTrue {
		c.t.Fatalf("never true of the cache file: %s", what)
	}
	return file
}

func (c container) awaitBuffers(mebibytes int) {
	c.t.Helper()

	c.await("the size of the buffers", func(f cacheFile) bool {
		return f.sum(inSlotBuffers) == mebibytes*mebibyte
	})
}

// write stores a value in the file, as the monitor or HAMi-core would.
func (c container) write(offset int64, value any) {
	c.t.Helper()

	file, err := os.OpenFile(c.cache, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		c.t.Fatal(err)
	}
	defer file.Close()

	data, err := binary.Append(nil, binary.NativeEndian, value)
	if err != nil {
		c.t.Fatal(err)
	}
	if _, err := file.WriteAt(data, offset); err != nil {
		c.t.Fatal(err)
	}
}
