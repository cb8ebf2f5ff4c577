package tenants

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/units"
)

const (
	// applyTimeout is how long a process has to take a change. One that runs needs about 40 ms.
	applyTimeout = 2 * time.Second
	applyPoll    = 5 * time.Millisecond
)

// Change is new limits for a job, on each of its GPUs. A zero field stays as it is.
type Change struct {
	// MemoryOn returns the cap on a GPU of this size.
	MemoryOn       func(gpuBytes int64) int64
	ComputePercent int // 100 removes the limit
	Priority       string
}

// Changed is the outcome of [Reader.Limit].
type Changed struct {
	Schema int `json:"schema"`
	// Tenants are the job's rows afterwards.
	Tenants []Tenant `json:"tenants"`
	// AppliedMS is how long it took until every process that runs had taken the change.
	AppliedMS float64  `json:"applied_ms"`
	Warnings  []string `json:"warnings"`
}

// Limit changes the limits of the one job that has this name, ID or pod, and waits until it has taken them.
func (r *Reader) Limit(ctx context.Context, name string, change Change) (Changed, error) {
	processes, _ := readProcesses(r.dirs())

	j, err := findJob(groupJobs(processes), name)
	if err != nil {
		return Changed{}, err
	}

	record, err := j.recordOf(change)
	if err != nil {
		return Changed{}, err
	}

	began := time.Now()

	serial, err := j.writeChange(record)
	if err != nil {
		return Changed{}, fmt.Errorf("cannot change the limits of %s: %w", j.title(), err)
	}

	late, err := j.awaitChange(ctx, serial)
	if err != nil {
		return Changed{}, err
	}

	changed := Changed{Schema: Schema, AppliedMS: time.Since(began).Seconds() * 1000, Warnings: []string{}}
	if late > 0 {
		changed.Warnings = append(changed.Warnings, fmt.Sprintf(
			"%s of %s did not answer; a stopped process takes the change when it resumes",
			countProcesses(late), j.title()))
	}

	changed.addRows(r.Read(), j)

	lacksShare := func(t Tenant) bool { return t.ComputeLimitPercent == 0 }
	isShareAsked := change.ComputePercent != 0 && change.ComputePercent < 100

	if isShareAsked && late == 0 && slices.ContainsFunc(changed.Tenants, lacksShare) {
		return changed, fmt.Errorf("%s could not take a share; its standard error says why", j.title())
	}

	return changed, nil
}

// addRows adds the job's rows, with a warning for each that is over its cap.
func (c *Changed) addRows(snapshot Snapshot, j *job) {
	id := j.describe().ID
	c.Tenants = []Tenant{}

	for _, gpu := range snapshot.GPUs {
		for _, row := range snapshot.TenantsOf(gpu) {
			if row.ID != id {
				continue
			}

			c.Tenants = append(c.Tenants, row)

			if row.MemoryLimitBytes != 0 && *row.MemoryUsedBytes > row.MemoryLimitBytes {
				c.Warnings = append(c.Warnings, fmt.Sprintf(
					"%s uses %s on GPU %s, above its cap of %s; it keeps that memory, "+
						"but new allocations are refused until it is below the cap",
					row.Name, units.FormatSize(*row.MemoryUsedBytes), gpu.Label(),
					units.FormatSize(row.MemoryLimitBytes)))
			}
		}
	}
}

// title names the job in a message.
func (j *job) title() string {
	who := j.describe()

	return fmt.Sprintf("%s (%s, %s)", who.Name, who.ID, who.Owner())
}

// findJob prefers an ID, so that a job can be reached whatever the others are called.
func findJob(jobs []*job, name string) (*job, error) {
	var (
		byID, byName []*job
		known        []string
	)

	for _, j := range jobs {
		who := j.describe()
		known = append(known, who.Name)

		names := []string{who.Name}
		if who.Pod != "" {
			names = append(names, who.Pod, who.Owner())
		}

		if who.ID == name {
			byID = append(byID, j)
		} else if slices.Contains(names, name) {
			byName = append(byName, j)
		}
	}

	matches := byID
	if len(byID) == 0 {
		matches = byName
	}

	switch {
	case len(matches) == 1:
		return matches[0], nil
	case len(jobs) == 0:
		return nil, failure.Usagef("there is no tenant %q: no job here is using a GPU under `optimized`", name)
	case len(matches) == 0:
		slices.Sort(known)

		return nil, fmt.Errorf("%w; `gorun gpu top` lists them", suggest.Unknown("tenant", name, slices.Compact(known)))
	default:
		return nil, ambiguous(name, matches)
	}
}

func ambiguous(name string, matches []*job) error {
	titles := make([]string, len(matches))
	for i, j := range matches {
		titles[i] = j.title()
	}

	return failure.Usagef("%q names %d jobs; give the ID of one: %s", name, len(matches), strings.Join(titles, ", "))
}

// recordOf checks that the job can take the change, and returns it as the interposer reads it.
func (j *job) recordOf(change Change) (changesRecord, error) {
	record := changesRecord{
		ComputePercent:  uint32(change.ComputePercent),
		PriorityPlusOne: uint32(slices.Index(priorities, change.Priority) + 1),
	}

	isDisabled := slices.ContainsFunc(j.processes, func(p *process) bool { return p.has(flagIsDisabled) })
	if isDisabled && (change.ComputePercent != 0 || change.Priority != "") {
		return record, failure.Usagef("%s started with GPU_CORE_UTILIZATION_POLICY=disable, so its launches are "+
			"not intercepted; restart it without that to give it a share or a priority", j.title())
	}

	if change.MemoryOn == nil {
		return record, nil
	}

	var sizes []int64

	for _, p := range j.processes {
		for _, gpu := range p.gpus {
			if gpu.LimitBytes == 0 {
				return record, failure.Usagef("%s started with no memory limit, so its allocations are not counted; "+
					"restart it with one, such as --gpu-memory 100%%", j.title())
			}

			sizes = append(sizes, bytesOf(gpu.TotalBytes))
		}
	}

	if len(sizes) == 0 {
		return record, failure.Usagef("%s has not used a GPU yet; try again when `gorun gpu top` shows it", j.title())
	}

	record.MemoryBytes = uint64(change.MemoryOn(slices.Min(sizes)))

	return record, nil
}

// awaitChange waits until each of the job's processes that runs has applied a change. It returns how many have not.
func (j *job) awaitChange(ctx context.Context, serial uint64) (late int, err error) {
	deadline := time.Now().Add(applyTimeout)
	buffer := make([]byte, maxStatusBytes)

	for {
		var behind []*process

		for _, before := range j.processes {
			if p := readProcess(before.path, buffer); p != nil && p.ChangesSerial < serial {
				behind = append(behind, p)
			}
		}

		mayYetApply := slices.ContainsFunc(behind, func(p *process) bool { return !p.isStopped })
		if !mayYetApply || time.Now().After(deadline) {
			return len(behind), nil
		}

		select {
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		case <-time.After(applyPoll):
		}
	}
}
