package telemetry

import (
	"math"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// utilisationWindow is how far back a process's utilisation is averaged.
const utilisationWindow = time.Second

// Usage is who uses a GPU now. A figure that NVML does not give is nil.
type Usage struct {
	Index       int // NVML's; for a MIG instance, its GPU's
	Model       string
	TotalBytes  int64
	UsedBytes   *int64
	BusyPercent *float64
	Processes   []ProcessUsage
}

// ProcessUsage is one process on a GPU. In a container, its PID may be the host's.
type ProcessUsage struct {
	PID         int
	UsedBytes   *int64
	BusyPercent *float64
}

// OpenLibrary loads the NVML at a path, such as the CPU driver's.
func OpenLibrary(path string) (*NVML, error) {
	return open(nvml.New(nvml.WithLibraryPath(path)))
}

// UUIDs lists the machine's GPUs, without their MIG instances.
func (n *NVML) UUIDs() []string {
	if !n.has("nvmlDeviceGetCount") || !n.has("nvmlDeviceGetHandleByIndex") || !n.has("nvmlDeviceGetUUID") {
		return nil
	}

	var uuids []string

	count, _ := n.library.DeviceGetCount() // 0 on failure
	for index := range count {
		device, result := n.library.DeviceGetHandleByIndex(index)
		if result != nvml.SUCCESS {
			continue // a container may be denied some
		}

		if uuid, result := device.GetUUID(); result == nvml.SUCCESS {
			uuids = append(uuids, uuid)
		}
	}

	return uuids
}

// Usage returns who uses a GPU, and false if NVML does not know it.
func (n *NVML) Usage(uuid string) (Usage, bool) {
	device := n.device(uuid)
	if device == nil {
		return Usage{}, false
	}

	usage := Usage{Processes: n.processUsage(device)}

	if n.has("nvmlDeviceGetIndex") {
		usage.Index, _ = n.wholeGPU(device).GetIndex()
	}

	if n.has("nvmlDeviceGetName") {
		usage.Model, _ = device.GetName()
	}

	if n.has("nvmlDeviceGetMemoryInfo_v2") {
		if memory, result := device.GetMemoryInfo_v2(); result == nvml.SUCCESS {
			usage.TotalBytes = int64(memory.Total)
			usage.UsedBytes = new(int64(memory.Used))
		}
	}

	if n.has("nvmlDeviceGetUtilizationRates") {
		if rates, result := device.GetUtilizationRates(); result == nvml.SUCCESS {
			usage.BusyPercent = new(float64(rates.Gpu))
		}
	}

	return usage, true
}

func (n *NVML) processUsage(device nvml.Device) []ProcessUsage {
	var listed []nvml.ProcessInfo

	if n.has("nvmlDeviceGetComputeRunningProcesses") {
		listed, _ = device.GetComputeRunningProcesses()
	}

	if n.has("nvmlDeviceGetMPSComputeRunningProcesses") {
		clients, _ := device.GetMPSComputeRunningProcesses()
		listed = append(listed, clients...)
	}

	busyPercent, hasUtilisation := n.processUtilisation(device)
	processes := make([]ProcessUsage, len(listed))

	for i, info := range listed {
		processes[i].PID = int(info.Pid)

		if info.UsedGpuMemory <= math.MaxInt64 { // "not available" is all ones
			processes[i].UsedBytes = new(int64(info.UsedGpuMemory))
		}

		if hasUtilisation {
			processes[i].BusyPercent = new(busyPercent[info.Pid])
		}
	}

	return processes
}

// processUtilisation returns the mean of each PID's recent samples. An idle process has none.
func (n *NVML) processUtilisation(device nvml.Device) (map[uint32]float64, bool) {
	if !n.has("nvmlDeviceGetProcessUtilization") {
		return nil, false
	}

	samples, result := device.GetProcessUtilization(uint64(time.Now().Add(-utilisationWindow).UnixMicro()))
	if result != nvml.SUCCESS {
		return nil, result == nvml.ERROR_NOT_FOUND // nothing has run lately
	}

	counts := map[uint32]float64{}
	for _, sample := range samples {
		counts[sample.Pid]++
	}

	means := map[uint32]float64{}
	for _, sample := range samples {
		means[sample.Pid] += float64(sample.SmUtil) / counts[sample.Pid]
	}

	return means, true
}
