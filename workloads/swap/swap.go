// Package swap is the workload in which two working sets take turns in device memory that holds only one.
//
// It measures how fast a GPU can switch between two tenants. A step is one switch, followed by a
// kernel that changes every word. Each block of a set is in one place only, on the device or on the
// host. Blocks live in pageable memory, and pass through a small pinned window, in the copy engine
// with which the `optimized` interposer swaps. All allocations are plain ones, so nothing is
// oversubscribed.
package swap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/native/hostcopy"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/workloads/synthetic"
)

const (
	wordBytes = 4
	pageBytes = 4096
	maxBlocks = 1 << 20
	maxSlots  = 4096
	// leadWindows is enough that neither direction waits for the other.
	leadWindows = 4
	// maxHostMemoryPercent is how much of the machine's memory a job may plan to use.
	maxHostMemoryPercent = 90
)

// The cases.
const (
	ceilingCase = "ceiling"
	serialCase  = "serial"
	duplexCase  = "duplex"
)

// Workload compares two ways to switch with each other, and with the most that the bus can carry.
var Workload = plugins.Workload{
	Name:    "swap",
	Summary: "Two working sets take turns on the device: evict then fetch (serial), or both at once (duplex).",
	Cases:   []string{ceilingCase, serialCase, duplexCase},
	Params: []plugins.Param{
		plugins.Size("set", 8<<30, "bytes of each working set, and so of device memory").
			Range(1<<20, 1<<40).OnCPU(16 << 20),
		plugins.Size("window", 2*hostcopy.DefaultWindowBlocks*hostcopy.DefaultBlockBytes,
			"bytes of pinned memory that blocks pass through, half in each direction").
			Range(128<<10, 16<<30).OnCPU(2 << 20),
		plugins.Size("block", hostcopy.DefaultBlockBytes, "bytes that move at a time").
			Range(64<<10, 1<<30).OnCPU(256 << 10),
		plugins.Size("keep", 0,
			"bytes of the absent set that stay in pinned memory besides, which duplex moves with no copy by the host").
			Range(0, 16<<30).OnCPU(2 << 20),
		plugins.Int("threads", 0,
			"threads that move blocks between the window and pageable memory, half in each direction; "+
				"0 is all but two of the rank's share of the CPUs, from 2 to 24, with five eighths of them fetching").
			Range(0, 256),
	},
	Plan:  plan,
	Setup: setup,
}

// sizes are in bytes. A block is a whole number of pages, and the others are whole numbers of blocks.
type sizes struct {
	block  int
	set    int
	window int
}

func sizesOf(params plugins.Params) sizes {
	block := synthetic.RoundUp(params.Int("block"), pageBytes)

	return sizes{
		block:  block,
		set:    synthetic.RoundUp(params.Int("set"), block),
		window: params.Int("window") / block * block,
	}
}

// lead returns how far the eviction may get ahead of the fetch in a duplex switch.
func (s sizes) lead() int {
	return min(s.set, leadWindows*s.window)
}

func (s sizes) check() error {
	if s.window < 2*s.block {
		return errors.New("--window must hold at least two blocks; raise it, or lower --block")
	}
	if s.set/s.block > maxBlocks || s.window/s.block > maxSlots {
		return fmt.Errorf("a set may have %d blocks and the window %d; raise --block", maxBlocks, maxSlots)
	}

	return nil
}

// memoryNeeded returns the bytes that one rank allocates for these cases.
func (s sizes) memoryNeeded(cases []string) (host, device int) {
	host = s.set + s.window + s.lead()
	device = s.set

	if slices.Contains(cases, serialCase) {
		host += s.set // between the eviction and the fetch, both sets are on the host
	}

	if slices.Contains(cases, ceilingCase) {
		bothDirections := 2 * min(ceilingCopyBytes, s.set)
		host += bothDirections
		device += bothDirections
	}

	return host, device
}

func plan(job plugins.Job) (plugins.Plan, error) {
	size := sizesOf(job.Params)
	if err := size.check(); err != nil {
		return plugins.Plan{}, err
	}

	hostBytes, deviceBytes := size.memoryNeeded(job.Cases)
	if job.OnCPU {
		hostBytes += deviceBytes
	}

	ranksPerNode := job.WorldSize / job.Nodes
	if err := checkFitsInHost(uint64(hostBytes * ranksPerNode)); err != nil {
		return plugins.Plan{}, err
	}

	return plugins.Plan{
		Params: plugins.Params{
			"set":    strconv.Itoa(size.set),
			"window": strconv.Itoa(size.window),
			"block":  strconv.Itoa(size.block),
		},
		DeviceBytes: int64(deviceBytes),
	}, nil
}

// checkFitsInHost refuses a job that would run the machine out of memory, if the machine's size is known.
func checkFitsInHost(bytes uint64) error {
	var machine unix.Sysinfo_t
	if unix.Sysinfo(&machine) != nil {
		return nil
	}

	total := machine.Totalram * uint64(machine.Unit)
	if bytes > total/100*maxHostMemoryPercent {
		return fmt.Errorf("its %d MiB of host memory cannot fit in this machine's %d; lower --set",
			bytes>>20, total>>20)
	}

	return nil
}

func setup(_ context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
	gpu, err := synthetic.Open(rank)
	if err != nil {
		return nil, err
	}

	s, err := newSwapper(gpu, rank)
	if err != nil {
		return nil, err
	}

	// The ceiling unpins its buffers before another case runs, so that each case has only the
	// pinned memory that it reports.
	bus := &ceiling{gpu: gpu, setLen: s.link.deviceSet.Len}
	cases := map[string]plugins.Case{
		serialCase: s.caseOf(s.switchSerially, bus.unpin),
		duplexCase: s.caseOf(s.switchInDuplex, bus.unpin, s.restorePinnedBlocks),
	}

	if slices.Contains(rank.Cases, ceilingCase) {
		if err := bus.allocate(); err != nil {
			return nil, err
		}
		cases[ceilingCase] = plugins.Case{Align: bus.pin, Step: bus.step, Verify: bus.verify}
	}

	return cases, s.fillSets()
}

// switchTimes say for how long a switch used each direction of the bus, in seconds.
type switchTimes struct {
	out float64
	in  float64
}

// recordSwitch records the metrics of a switch that has just moved a set of this many words each way.
func recordSwitch(step *plugins.Step, setLen int, busy switchTimes, pinnedBytes int) {
	seconds := step.Elapsed().Seconds()
	gigabytes := wordBytes * float64(setLen) / 1e9

	step.Record("switch", "ms", 1e3*seconds)
	step.Record("out", "GB/s", gigabytes/busy.out)
	step.Record("in", "GB/s", gigabytes/busy.in)
	step.Record("two-way", "GB/s", 2*gigabytes/seconds)
	step.Record("pinned", "MiB", float64(pinnedBytes)/(1<<20))
}
