package tenants

import (
	"cmp"
	"fmt"
	"os/user"
	"slices"
	"strconv"
	"sync"
)

// priorities are in the order in which the interposer numbers them.
var priorities = []string{"high", "normal", "low"}

// jobKey includes the files' owner, so that no user can add a process to another's job.
type jobKey struct {
	id    uint64
	owner uint32
}

// job is the processes on this node that share a cache file, the oldest first.
type job struct {
	jobKey
	processes []*process
}

// part is one process's part in a tenant.
type part struct {
	*process
	gpu gpuRecord
}

func groupJobs(processes []*process) []*job {
	slices.SortStableFunc(processes, func(a, b *process) int { return cmp.Compare(a.StartedAt, b.StartedAt) })

	var jobs []*job

	byKey := map[jobKey]*job{}

	for _, p := range processes {
		key := jobKey{id: p.Job, owner: p.owner}
		if byKey[key] == nil {
			byKey[key] = &job{jobKey: key}
			jobs = append(jobs, byKey[key])
		}

		byKey[key].processes = append(byKey[key].processes, p)
	}

	return jobs
}

// describe returns who the job is, with no figures. Its oldest process speaks for it.
func (j *job) describe() Tenant {
	oldest := j.processes[0]

	return Tenant{
		Name:      textOf(oldest.Name[:]),
		ID:        fmt.Sprintf("%08x", uint32(j.id>>32)^j.owner),
		User:      userName(j.owner),
		Namespace: textOf(oldest.Namespace[:]),
		Pod:       textOf(oldest.Pod[:]),
		PIDs:      []int{},
	}
}

// partsByGPU returns the job's processes on each GPU, by its UUID.
func (j *job) partsByGPU() map[string][]part {
	parts := map[string][]part{}

	for _, p := range j.processes {
		for _, gpu := range p.gpus {
			uuid := textOf(gpu.UUID[:])
			parts[uuid] = append(parts[uuid], part{process: p, gpu: gpu})
		}
	}

	return parts
}

// tenantOn adds up the job's processes on one GPU. It leaves out the totals, and all that only NVML knows.
func (j *job) tenantOn(uuid string, parts []part) Tenant {
	oldest := parts[0]

	tenant := j.describe()
	tenant.GPU = uuid
	tenant.Processes = len(parts)
	tenant.Stopped = true
	tenant.Priority = priorities[min(int(oldest.Priority), len(priorities)-1)]
	tenant.Burst = oldest.has(flagBursts)
	tenant.MemoryLimitBytes = bytesOf(oldest.gpu.LimitBytes)
	tenant.ComputeLimitPercent = int(min(oldest.gpu.ComputePercent, 100))

	var (
		usedBytes      int64
		computePercent float64
	)

	for _, p := range parts {
		if p.localPID != 0 {
			tenant.PIDs = append(tenant.PIDs, p.localPID)
		}

		usedBytes += bytesOf(p.gpu.UsedBytes)
		tenant.SwappedBytes += bytesOf(p.gpu.SwappedBytes)
		tenant.UnswappableBytes += bytesOf(p.gpu.FixedBytes)
		tenant.Scheduled = tenant.Scheduled || p.has(flagIsScheduled)

		if !p.isStopped {
			tenant.Stopped = false
			computePercent += p.recentPercent(p.gpu.RecentComputeNS)
			tenant.ThrottledPercent = max(tenant.ThrottledPercent, p.recentPercent(p.gpu.RecentThrottledNS))
		}
	}

	if tenant.MemoryLimitBytes != 0 {
		tenant.MemoryUsedBytes = &usedBytes
	}

	if tenant.Scheduled {
		tenant.ComputeUsedPercent = new(min(computePercent, 100))
	}

	return tenant
}

func (p part) recentPercent(nanoseconds uint64) float64 {
	return min(100*float64(nanoseconds)/float64(max(p.gpu.RecentNS, 1)), 100)
}

// userNames caches look-ups, which may go over the network.
var userNames sync.Map

// userName returns a user's name, or the number of one who has none.
func userName(uid uint32) string {
	if name, isCached := userNames.Load(uid); isCached {
		return name.(string)
	}

	name := strconv.FormatUint(uint64(uid), 10)
	if account, err := user.LookupId(name); err == nil {
		name = printable(account.Username)
	}

	userNames.Store(uid, name)

	return name
}
