package trace

import (
	"cmp"
	"maps"
	"slices"
)

// subject is what a total is kept for. One name can be in two places: a launch by NCCL is part of a collective call.
type subject struct {
	place Place
	name  string
}

// total adds up a subject's events, in nanoseconds. Self time leaves out the events nested in them.
type total struct {
	count, time, self int64
}

type totals map[subject]total

func (t totals) add(s subject, more total) {
	sum := t[s]
	t[s] = total{sum.count + more.count, sum.time + more.time, sum.self + more.self}
}

func (t totals) merge(other totals) {
	for s, more := range other {
		t.add(s, more)
	}
}

func (s subject) compare(other subject) int {
	return cmp.Or(cmp.Compare(s.name, other.name), cmp.Compare(s.place, other.place))
}

// Kernel is the time of one kernel, copy or memset, by name.
type Kernel struct {
	Name    string  `json:"name"`
	Type    string  `json:"type"`
	Count   int64   `json:"count"`
	TotalUS float64 `json:"total_us"`
	MeanUS  float64 `json:"mean_us"`
	// Pct is its share of the summed time of all of them.
	Pct float64 `json:"pct"`
}

func (t totals) topKernels(most int) []Kernel {
	onGPU := slices.DeleteFunc(slices.Collect(maps.Keys(t)), func(s subject) bool { return !s.place.OnGPU() })
	slices.SortFunc(onGPU, func(a, b subject) int { return cmp.Or(cmp.Compare(t[b].time, t[a].time), a.compare(b)) })
	var all int64
	for _, s := range onGPU {
		all += t[s].time
	}
	kernels := []Kernel{}
	for _, s := range onGPU[:min(most, len(onGPU))] {
		class, sum := map[Place]Class{Kernels: classify(s.name).class, Collectives: Communication, Copies: Memory}[s.place], t[s]
		kernels = append(kernels, Kernel{s.name, class.String(), sum.count, micros(sum.time), micros(sum.time / sum.count), percent(sum.time, all)})
	}
	return kernels
}

// tally adds up events by their names' indices, which is far quicker than by the names.
type tally map[Place][]total

func (t tally) of(r *recording, place Place, name int32) *total {
	sums := t[place]
	if sums == nil {
		sums = make([]total, len(r.names))
		t[place] = sums
	}
	return &sums[name]
}

// betweenEvents names the time of a step that no event of its thread covers.
const betweenEvents = "(between events)"

// totals adds up every event, given the host's self times.
func (r *recording) totals(nested []nesting) totals {
	byIndex := tally{}
	count := func(place Place, name int32, time, self int64) {
		sum := byIndex.of(r, place, name)
		sum.count, sum.time, sum.self = sum.count+1, sum.time+max(time, 0), sum.self+max(self, 0)
	}
	var covered []span
	for i, e := range r.host {
		count(nested[i].place(), e.name, e.length(), nested[i].self)
		if nested[i].isRoot && len(r.steps) > 0 && e.thread == r.steps[0].thread {
			covered = append(covered, e.span)
		}
	}
	for i := range r.gpu {
		if e := &r.gpu[i]; e.isWork {
			count(e.class.place(), e.name, e.length(), e.length())
		}
	}
	t := totals{}
	for place, sums := range byIndex {
		for name, sum := range sums {
			if sum.count > 0 {
				t.add(subject{place, r.names[name].text}, sum)
			}
		}
	}
	busy := unite(covered)
	for _, s := range r.steps {
		free := s.length() - busy.within(s.span)
		t.add(subject{HostCode, betweenEvents}, total{1, free, free})
	}
	return t
}
