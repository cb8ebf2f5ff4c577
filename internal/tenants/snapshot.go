package tenants

import (
	"cmp"
	"slices"
	"strconv"
)

// Schema is the version of a snapshot's JSON.
const Schema = 1

// OutsideName is the name of the row for a GPU's processes that are under no interposer of gorun's.
const OutsideName = "(outside)"

// Snapshot is the node's GPUs and their tenants at one moment. A figure that is not known is nil.
type Snapshot struct {
	Schema int   `json:"schema"`
	GPUs   []GPU `json:"gpus"`
	// Tenants are in the order of their GPUs, and then of their names. An outside row comes last.
	Tenants  []Tenant `json:"tenants"`
	Warnings []string `json:"warnings"`
}

// GPU is a whole GPU or a MIG instance. Its index and its use come from NVML.
type GPU struct {
	UUID             string   `json:"uuid"`
	Index            *int     `json:"index"`
	Model            string   `json:"model"`
	MemoryTotalBytes int64    `json:"memory_total_bytes"`
	MemoryUsedBytes  *int64   `json:"memory_used_bytes"`
	BusyPercent      *float64 `json:"busy_percent"`
}

// Label returns the GPU's index or, without NVML, the end of its UUID.
func (g GPU) Label() string {
	const uuidCharacters = 4

	if g.Index != nil {
		return strconv.Itoa(*g.Index)
	}

	uuid := []rune(g.UUID)

	return ".." + string(uuid[max(len(uuid)-uuidCharacters, 0):])
}

// Tenant is one job on one GPU.
type Tenant struct {
	Name string `json:"name"`
	// ID tells jobs of one name apart. A job has the same one on each of its GPUs.
	ID  string `json:"id"`
	GPU string `json:"gpu"` // its UUID
	// Outside marks the row of the processes that NVML lists, but that are no tenant's.
	Outside bool `json:"outside"`

	User      string `json:"user"`
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`

	Processes int `json:"processes"`
	// PIDs are in the reader's namespace. Processes that are not visible there are left out.
	PIDs []int `json:"pids"`
	// Stopped says that none of its processes has run for a second.
	Stopped bool `json:"stopped"`

	Priority string `json:"priority"`
	Burst    bool   `json:"burst"`

	// MemoryUsedBytes is what counts against the limit, with what is swapped out. Without a limit it is NVML's figure.
	MemoryUsedBytes    *int64 `json:"memory_used_bytes"`
	MemoryLimitBytes   int64  `json:"memory_limit_bytes"` // 0 for none
	SwappedBytes       int64  `json:"swapped_bytes"`
	RefusedAllocations uint64 `json:"refused_allocations"`
	// UnswappableBytes is what a tenant that swaps has allocated in ways that cannot leave the GPU.
	UnswappableBytes int64 `json:"unswappable_bytes"`

	// Scheduled says that the interposer times its launches. Otherwise ComputeUsedPercent is NVML's estimate.
	Scheduled bool `json:"scheduled"`
	// The percentages are of the last second.
	ComputeUsedPercent  *float64 `json:"compute_used_percent"`
	ComputeLimitPercent int      `json:"compute_limit_percent"` // 0 for none
	ThrottledPercent    float64  `json:"throttled_percent"`     // of the process that waited longest
	ComputeSeconds      float64  `json:"compute_seconds"`
	ThrottledSeconds    float64  `json:"throttled_seconds"` // summed over its processes
}

// Owner returns the tenant's pod, or else its user.
func (t Tenant) Owner() string {
	if t.Pod != "" && t.Namespace != "" {
		return t.Namespace + "/" + t.Pod
	}

	return cmp.Or(t.Pod, t.User)
}

// PriorityNumber returns the priority as CUDA_TASK_PRIORITY has it: 0 is high.
func (t Tenant) PriorityNumber() int {
	return slices.Index(priorities, t.Priority)
}

// TenantsOf returns the rows of one GPU.
func (s Snapshot) TenantsOf(gpu GPU) []Tenant {
	var rows []Tenant

	for _, tenant := range s.Tenants {
		if tenant.GPU == gpu.UUID {
			rows = append(rows, tenant)
		}
	}

	return rows
}
