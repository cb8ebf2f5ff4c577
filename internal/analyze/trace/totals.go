package trace

import (
	"cmp"
	"slices"
)

// betweenEvents names the time of a step that no event of its thread covers.
const betweenEvents = "(between events)"

// Kernel is the time of the kernels, copies or memsets of one name.
type Kernel struct {
	Name    string  `json:"name"`
	Type    string  `json:"type"`
	Count   int64   `json:"count"`
	TotalUS float64 `json:"total_us"`
	MeanUS  float64 `json:"mean_us"`
	// Pct is its share of the summed time of all names.
	Pct float64 `json:"pct"`
}

// totalKey is what a total is kept for. One name can be in two places: a launch by NCCL is part of a collective call.
type totalKey struct {
	place Place
	name  string
}

func (k totalKey) compare(other totalKey) int {
	return cmp.Or(cmp.Compare(k.name, other.name), cmp.Compare(k.place, other.place))
}

// class is for a key on the GPU.
func (k totalKey) class() Class {
	if k.place == Copies {
		return Memory // the event's category said so, whatever its name
	}

	return classifyKernel(k.name)
}

// total adds up events. Self time leaves out the events nested in them.
type total struct {
	count    int64
	time     int64
	selfTime int64
}

func (t *total) add(more total) {
	t.count += more.count
	t.time += more.time
	t.selfTime += more.selfTime
}

type totals map[totalKey]total

func (t totals) add(key totalKey, more total) {
	sum := t[key]
	sum.add(more)
	t[key] = sum
}

func (t totals) merge(other totals) {
	for key, more := range other {
		t.add(key, more)
	}
}

// topKernels returns the names with the most time on the GPU.
func (t totals) topKernels(limit int) []Kernel {
	var (
		onGPU   []totalKey
		allTime int64
	)

	for key, sum := range t {
		if key.place.OnGPU() {
			onGPU = append(onGPU, key)
			allTime += sum.time
		}
	}

	slices.SortFunc(onGPU, func(a, b totalKey) int { return cmp.Or(cmp.Compare(t[b].time, t[a].time), a.compare(b)) })

	kernels := []Kernel{}

	for _, key := range onGPU[:min(limit, len(onGPU))] {
		sum := t[key]
		kernels = append(kernels, Kernel{
			Name:    key.name,
			Type:    key.class().String(),
			Count:   sum.count,
			TotalUS: micros(sum.time),
			MeanUS:  micros(sum.time / sum.count),
			Pct:     percent(sum.time, allTime),
		})
	}

	return kernels
}

// totals adds up every event by its place and its name.
func (r *recording) totals(nested []nesting) totals {
	// Indexing by a name's number is far quicker than hashing its text for each event.
	byPlace := map[Place][]total{}
	count := func(place Place, name int32, time, selfTime int64) {
		byName := byPlace[place]
		if byName == nil {
			byName = make([]total, len(r.names))
			byPlace[place] = byName
		}

		byName[name].add(total{count: 1, time: max(time, 0), selfTime: max(selfTime, 0)})
	}

	for i, e := range r.host {
		count(nested[i].place(), e.name, e.length(), nested[i].selfTime)
	}

	for i := range r.gpu {
		if e := &r.gpu[i]; e.isWork {
			count(e.class.place(), e.name, e.length(), e.length())
		}
	}

	all := totals{}

	for place, byName := range byPlace {
		for name, sum := range byName {
			if sum.count > 0 {
				all.add(totalKey{place, r.names[name].text}, sum)
			}
		}
	}

	if len(r.steps) > 0 {
		all.add(totalKey{HostCode, betweenEvents}, r.timeBetweenEvents(nested))
	}

	return all
}

// timeBetweenEvents returns the steps' time outside any event of their thread. Each step counts once.
func (r *recording) timeBetweenEvents(nested []nesting) total {
	var roots []span

	for i, e := range r.host {
		if nested[i].isRoot && e.thread == r.steps[0].thread {
			roots = append(roots, e.span)
		}
	}

	covered := unionOf(roots)

	var between total

	for _, s := range r.steps {
		uncovered := s.length() - covered.lengthWithin(s.span)
		between.add(total{count: 1, time: uncovered, selfTime: uncovered})
	}

	return between
}
