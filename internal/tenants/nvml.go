package tenants

import (
	"os"
	"path/filepath"

	"github.com/gorun/gorun/internal/node/telemetry"
	"github.com/gorun/gorun/native"
)

// NVML is what a [Reader] needs of [telemetry.NVML].
type NVML interface {
	UUIDs() []string
	Usage(uuid string) (telemetry.Usage, bool)
}

// noNVML stands in on a machine without the library. Tenants' own figures are all that there is.
type noNVML struct{}

func (noNVML) UUIDs() []string { return nil }

func (noNVML) Usage(string) (telemetry.Usage, bool) { return telemetry.Usage{}, false }

// openNVML loads NVIDIA's library or, if the environment names a shared CPU device, the CPU driver's.
func openNVML() (NVML, error) {
	if os.Getenv("GORUN_CPU_DEVICE_DIR") == "" {
		return telemetry.Open()
	}

	driver, err := native.CPUDriver.Path()
	if err != nil {
		return nil, err
	}

	return telemetry.OpenLibrary(filepath.Join(filepath.Dir(driver), "libnvidia-ml.so.1"))
}

// processList matches NVML's list of a GPU's processes with the tenants' processes.
//
// PIDs often cannot be matched: in a container NVML may use the host's, or give every process the
// same one. What is outside is then what is left once the tenants' own figures are subtracted.
type processList struct {
	listed []telemetry.ProcessUsage
	byPID  map[int]telemetry.ProcessUsage // without the PIDs that repeat

	// usesLocalPIDs says that NVML has been seen to use this process's namespace.
	usesLocalPIDs bool
}

func newProcessList(listed []telemetry.ProcessUsage, processes []*process) processList {
	list := processList{listed: listed, byPID: map[int]telemetry.ProcessUsage{}}

	counts := map[int]int{}
	for _, entry := range listed {
		counts[entry.PID]++
	}

	for _, entry := range listed {
		if counts[entry.PID] == 1 && entry.PID != 0 {
			list.byPID[entry.PID] = entry
		}
	}

	for _, p := range processes {
		_, isListed := list.byPID[p.localPID]
		list.usesLocalPIDs = list.usesLocalPIDs || isListed
	}

	return list
}

func (l processList) find(p part) (telemetry.ProcessUsage, bool) {
	if entry, isListed := l.byPID[int(p.gpu.NVMLPID)]; isListed {
		return entry, true
	}

	entry, isListed := l.byPID[p.localPID]

	return entry, isListed
}

// complete gives a tenant NVML's figures for what its interposer does not measure.
func (l processList) complete(tenant *Tenant, parts []part) {
	var entries []telemetry.ProcessUsage

	for _, p := range parts {
		if entry, isListed := l.find(p); isListed {
			entries = append(entries, entry)
		}
	}

	usedBytes, busyPercent := sumUsage(entries)

	if tenant.MemoryUsedBytes == nil && usedBytes != nil {
		tenant.MemoryUsedBytes = new(*usedBytes + tenant.SwappedBytes)
	}

	if !tenant.Scheduled {
		tenant.ComputeUsedPercent = busyPercent
	}
}

// sumUsage returns nil for a figure that any of the entries lacks, and if there are none.
func sumUsage(entries []telemetry.ProcessUsage) (usedBytes *int64, busyPercent *float64) {
	if len(entries) == 0 {
		return nil, nil
	}

	usedBytes, busyPercent = new(int64), new(float64)

	for _, entry := range entries {
		usedBytes = addKnown(usedBytes, entry.UsedBytes)
		busyPercent = addKnown(busyPercent, entry.BusyPercent)
	}

	return usedBytes, busyPercent
}

func addKnown[T int64 | float64](a, b *T) *T {
	if a == nil || b == nil {
		return nil
	}

	return new(*a + *b)
}

// outside returns the row of the processes that are no tenant's, and false if there are none. parts
// are the tenants' on this GPU, and processes are those of the whole node.
func (l processList) outside(uuid string, parts []part, processes []*process) (Tenant, bool) {
	// A process may be listed before its status file names the GPU, and under a MIG instance's GPU too.
	isTenants := map[int]bool{}
	for _, p := range processes {
		_, isListed := l.byPID[p.localPID]
		isTenants[p.localPID] = isListed
	}

	var unmatched []part

	for _, p := range parts {
		entry, isListed := l.find(p)
		isSurelyAbsent := l.usesLocalPIDs && p.localPID != 0

		if isListed {
			isTenants[entry.PID] = true
		} else if !isSurelyAbsent {
			unmatched = append(unmatched, p)
		}
	}

	var entries []telemetry.ProcessUsage

	for _, entry := range l.listed {
		if !isTenants[entry.PID] {
			entries = append(entries, entry)
		}
	}

	return outsideRow(uuid, entries, unmatched), len(entries) > len(unmatched)
}

// outsideRow describes the entries, less the tenants' processes that must be among them.
func outsideRow(uuid string, entries []telemetry.ProcessUsage, unmatched []part) Tenant {
	row := Tenant{Name: OutsideName, GPU: uuid, Outside: true, Processes: len(entries) - len(unmatched), PIDs: []int{}}
	row.MemoryUsedBytes, row.ComputeUsedPercent = sumUsage(entries)

	if len(unmatched) == 0 {
		for _, entry := range entries {
			row.PIDs = append(row.PIDs, entry.PID)
		}

		return row
	}

	row.ComputeUsedPercent = nil

	for _, p := range unmatched {
		if p.gpu.LimitBytes == 0 || row.MemoryUsedBytes == nil {
			row.MemoryUsedBytes = nil

			break
		}

		onGPU := bytesOf(p.gpu.UsedBytes) - bytesOf(p.gpu.SwappedBytes)
		*row.MemoryUsedBytes = max(*row.MemoryUsedBytes-onGPU, 0)
	}

	return row
}
