// Package metrics gives a node's tenants to Prometheus, in its text format.
//
// The format is written here, since the client library's registry and collectors would be set up at
// the start of every launch. A figure that is not known has no sample: it is never shown as 0.
package metrics

import (
	"github.com/gorun/gorun/internal/tenants"
)

const (
	gauge   = "gauge"
	counter = "counter"
)

// family is one metric of a GPU or of a tenant. valueOf returns nil for one that has no sample.
type family[T any] struct {
	name    string
	kind    string
	help    string
	valueOf func(T) *float64
}

func gpuFamilies() []family[tenants.GPU] {
	return []family[tenants.GPU]{
		{
			"gorun_gpu_memory_capacity_bytes", gauge, "The GPU's memory.",
			func(g tenants.GPU) *float64 { return new(float64(g.MemoryTotalBytes)) },
		},
		{
			"gorun_gpu_memory_used_bytes", gauge, "Memory in use on the GPU, according to NVML.",
			func(g tenants.GPU) *float64 { return scaled(g.MemoryUsedBytes, 1) },
		},
		{
			"gorun_gpu_busy_ratio", gauge, "The fraction of time in which a kernel ran, according to NVML.",
			func(g tenants.GPU) *float64 { return scaled(g.BusyPercent, 100) },
		},
	}
}

// outsideFamilies are of a GPU's outside row, which is all zeroes if it has none.
func outsideFamilies() []family[tenants.Tenant] {
	return []family[tenants.Tenant]{
		{
			"gorun_gpu_outside_processes", gauge, "Processes on the GPU that are not under the interposer.",
			func(t tenants.Tenant) *float64 { return new(float64(t.Processes)) },
		},
		{
			"gorun_gpu_outside_memory_used_bytes", gauge, "Memory of the processes that are not under the interposer.",
			func(t tenants.Tenant) *float64 { return scaled(t.MemoryUsedBytes, 1) },
		},
	}
}

func tenantFamilies() []family[tenants.Tenant] {
	return []family[tenants.Tenant]{
		{
			"gorun_tenant_processes", gauge, "The tenant's processes on the GPU.",
			func(t tenants.Tenant) *float64 { return new(float64(t.Processes)) },
		},
		{
			"gorun_tenant_stopped", gauge, "1 if none of the tenant's processes has run for a second.",
			func(t tenants.Tenant) *float64 { return oneIf(t.Stopped) },
		},
		{
			"gorun_tenant_priority", gauge, "The tenant's priority: 0 is high, 1 normal and 2 low.",
			func(t tenants.Tenant) *float64 { return new(float64(t.PriorityNumber())) },
		},
		{
			"gorun_tenant_memory_used_bytes", gauge, "The tenant's memory, with what is swapped out.",
			func(t tenants.Tenant) *float64 { return scaled(t.MemoryUsedBytes, 1) },
		},
		{
			"gorun_tenant_memory_limit_bytes", gauge, "The tenant's memory cap, if it has one.",
			func(t tenants.Tenant) *float64 { return onlyIf(t.MemoryLimitBytes != 0, float64(t.MemoryLimitBytes)) },
		},
		{
			"gorun_tenant_memory_swapped_bytes", gauge, "The tenant's memory that is in host memory.",
			func(t tenants.Tenant) *float64 { return new(float64(t.SwappedBytes)) },
		},
		{
			"gorun_tenant_memory_unswappable_bytes", gauge, "A swapping tenant's allocations that cannot move.",
			func(t tenants.Tenant) *float64 { return new(float64(t.UnswappableBytes)) },
		},
		{
			"gorun_tenant_refused_allocations_total", counter, "Allocations that the memory cap has refused.",
			func(t tenants.Tenant) *float64 { return onlyIf(t.MemoryLimitBytes != 0, float64(t.RefusedAllocations)) },
		},
		{
			"gorun_tenant_compute_used_ratio", gauge,
			"The tenant's fraction of the GPU's time in the last second. NVML's estimate unless it is scheduled.",
			func(t tenants.Tenant) *float64 { return scaled(t.ComputeUsedPercent, 100) },
		},
		{
			"gorun_tenant_compute_limit_ratio", gauge, "The tenant's share of the GPU's time, if it has one.",
			func(t tenants.Tenant) *float64 {
				return onlyIf(t.ComputeLimitPercent != 0, float64(t.ComputeLimitPercent)/100)
			},
		},
		{
			"gorun_tenant_compute_burst", gauge, "1 if the tenant's share is a guarantee, and 0 if it is a ceiling.",
			func(t tenants.Tenant) *float64 { return oneIf(t.Burst) },
		},
		{
			"gorun_tenant_compute_seconds_total", counter, "GPU time that the tenant has used while it was scheduled.",
			func(t tenants.Tenant) *float64 { return onlyIf(t.Scheduled, t.ComputeSeconds) },
		},
		{
			"gorun_tenant_throttled_seconds_total", counter,
			"Time that launches have waited for a turn or for the tenant's ceiling, summed over its processes.",
			func(t tenants.Tenant) *float64 { return onlyIf(t.Scheduled, t.ThrottledSeconds) },
		},
	}
}

func scaled[T int64 | float64](value *T, divisor float64) *float64 {
	if value == nil {
		return nil
	}

	return new(float64(*value) / divisor)
}

func onlyIf(exists bool, value float64) *float64 {
	if !exists {
		return nil
	}

	return &value
}

func oneIf(condition bool) *float64 {
	if condition {
		return new(1.0)
	}

	return new(0.0)
}
