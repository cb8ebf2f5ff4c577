package tenants

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gorun/gorun/internal/node/telemetry"
	"github.com/gorun/gorun/units"
)

// Reader reads a node's tenants. Several goroutines may use it.
type Reader struct {
	dirs func() []string

	mutex   sync.Mutex
	nvml    func() NVML
	history history
}

// ThisNode returns a reader of [NodeDirs] and of this machine's NVML, if it has one.
func ThisNode() *Reader {
	nvml := sync.OnceValue(func() NVML {
		library, err := openNVML()
		if err != nil {
			return noNVML{}
		}

		return library
	})

	return &Reader{dirs: NodeDirs, nvml: nvml, history: newHistory()}
}

// gpuTenants is the tenants of one GPU, before NVML has been asked.
type gpuTenants struct {
	rows  []Tenant
	parts [][]part // for each row
}

// Read returns the tenants as they are now. Their totals include the processes that earlier calls saw.
func (r *Reader) Read() Snapshot {
	r.mutex.Lock()
	defer r.mutex.Unlock()

	processes, warnings := readProcesses(r.dirs())
	byGPU := r.addUp(groupJobs(processes))
	snapshot := Snapshot{Schema: Schema, GPUs: []GPU{}, Tenants: []Tenant{}, Warnings: append([]string{}, warnings...)}

	uuids := slices.AppendSeq(r.nvml().UUIDs(), maps.Keys(byGPU))
	slices.Sort(uuids)

	for _, uuid := range slices.Compact(uuids) {
		usage, isKnown := r.nvml().Usage(uuid)
		tenants := byGPU[uuid]
		parts := slices.Concat(tenants.parts...)

		gpu := describeGPU(uuid, usage, isKnown, parts)
		rows := tenants.withNVML(uuid, newProcessList(usage.Processes, processes), processes)

		snapshot.GPUs = append(snapshot.GPUs, gpu)
		snapshot.Tenants = append(snapshot.Tenants, rows...)
		snapshot.Warnings = append(snapshot.Warnings, findMistakes(gpu, rows, parts)...)
	}

	snapshot.sort()

	return snapshot
}

// addUp returns each job's row on each GPU, by the GPU's UUID.
func (r *Reader) addUp(jobs []*job) map[string]gpuTenants {
	now := time.Now()
	byGPU := map[string]gpuTenants{}

	for _, j := range jobs {
		for uuid, parts := range j.partsByGPU() {
			sums := r.history.update(tenantKey{jobKey: j.jobKey, gpu: uuid}, parts, now)

			row := j.tenantOn(uuid, parts)
			row.RefusedAllocations = sums.refusals
			row.ComputeSeconds = float64(sums.computeNS) / float64(time.Second)
			row.ThrottledSeconds = float64(sums.throttledNS) / float64(time.Second)

			byGPU[uuid] = gpuTenants{rows: append(byGPU[uuid].rows, row), parts: append(byGPU[uuid].parts, parts)}
		}
	}

	r.history.forgetOld(now)

	return byGPU
}

func (t gpuTenants) withNVML(uuid string, list processList, processes []*process) []Tenant {
	for i := range t.rows {
		list.complete(&t.rows[i], t.parts[i])
	}

	if outside, exists := list.outside(uuid, slices.Concat(t.parts...), processes); exists {
		return append(t.rows, outside)
	}

	return t.rows
}

// describeGPU takes what NVML does not say from a tenant.
func describeGPU(uuid string, usage telemetry.Usage, isKnown bool, parts []part) GPU {
	gpu := GPU{
		UUID:             uuid,
		Model:            usage.Model,
		MemoryTotalBytes: usage.TotalBytes,
		MemoryUsedBytes:  usage.UsedBytes,
		BusyPercent:      usage.BusyPercent,
	}

	if isKnown {
		gpu.Index = &usage.Index
	}

	if len(parts) > 0 {
		gpu.Model = cmp.Or(gpu.Model, textOf(parts[0].gpu.Model[:]))
		gpu.MemoryTotalBytes = cmp.Or(gpu.MemoryTotalBytes, bytesOf(parts[0].gpu.TotalBytes))
	}

	return gpu
}

// findMistakes warns of what keeps a GPU's tenants from getting what they were given.
func findMistakes(gpu GPU, rows []Tenant, parts []part) []string {
	dirs := map[string]bool{}
	limitedOnDefaultCache := map[uint64]bool{}

	for _, p := range parts {
		dirs[printable(filepath.Dir(p.path))] = true

		isLimited := p.gpu.LimitBytes != 0 || p.gpu.ComputePercent != 0
		isPod := p.Pod[0] != 0 // which has a /tmp of its own

		if p.has(flagDefaultCache) && isLimited && !isPod {
			limitedOnDefaultCache[p.Job] = true
		}
	}

	var warnings []string

	warn := func(format string, args ...any) {
		warnings = append(warnings, "GPU "+gpu.Label()+": "+fmt.Sprintf(format, args...))
	}

	isScheduled := slices.ContainsFunc(rows, func(t Tenant) bool { return t.Scheduled })

	if isScheduled && len(dirs) > 1 {
		warn("tenants in different node directories (%s) take no turns with each other; make %s, or set %s for all",
			strings.Join(slices.Sorted(maps.Keys(dirs)), ", "), SystemDir, DirVariable)
	}

	if isScheduled && rows[len(rows)-1].Outside {
		warn("shares and priorities do not hold against the %s outside the interposer",
			countProcesses(rows[len(rows)-1].Processes))
	}

	if len(limitedOnDefaultCache) > 1 {
		warn("%s use the default cache file, so each one's use counts against the others' limits; "+
			"give each its own CUDA_DEVICE_MEMORY_SHARED_CACHE", units.Count(len(limitedOnDefaultCache), "tenant"))
	}

	return warnings
}

func countProcesses(n int) string {
	if n == 1 {
		return "1 process"
	}

	return fmt.Sprintf("%d processes", n)
}

func (s *Snapshot) sort() {
	indexOf := func(gpu GPU) int { return *cmp.Or(gpu.Index, new(math.MaxInt)) }
	slices.SortStableFunc(s.GPUs, func(a, b GPU) int { return cmp.Compare(indexOf(a), indexOf(b)) })

	// Each GPU has two places: its tenants', and then its outside row's.
	places := map[string]int{}
	for i, gpu := range s.GPUs {
		places[gpu.UUID] = 2 * i
	}

	placeOf := func(t Tenant) int {
		if t.Outside {
			return places[t.GPU] + 1
		}

		return places[t.GPU]
	}

	slices.SortFunc(s.Tenants, func(a, b Tenant) int {
		return cmp.Or(cmp.Compare(placeOf(a), placeOf(b)), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
}
