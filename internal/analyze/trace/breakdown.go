package trace

import (
	"cmp"
	"slices"
	"strings"
)

// Temporal divides the time from the GPU's first event to its last.
type Temporal struct {
	SpanUS        float64 `json:"span_us"`
	IdleUS        float64 `json:"idle_us"`
	ComputeUS     float64 `json:"compute_us"`
	NonComputeUS  float64 `json:"non_compute_us"`
	IdlePct       float64 `json:"idle_pct"`
	ComputePct    float64 `json:"compute_pct"`
	NonComputePct float64 `json:"non_compute_pct"`
	// OverlapPct is the share of communication during which compute runs too.
	OverlapPct *float64 `json:"overlap_pct,omitempty"`
}

// KernelType is the time in which just these classes run, such as "COMP+COMM".
type KernelType struct {
	Type   string  `json:"type"`
	TimeUS float64 `json:"time_us"`
	Pct    float64 `json:"pct"`
}

// activity is when the GPU was busy.
type activity struct {
	extent  span
	any     union // with an event, be it only a marker
	work    union // with a kernel, a copy or a memset
	byClass [Other + 1]union
}

// activity needs the GPU's events to be sorted, and at least one.
func (r *recording) activity() *activity {
	a := &activity{extent: r.gpu[0].span}

	for i := range r.gpu {
		e := &r.gpu[i]

		a.extent = a.extent.hull(e.span)
		a.any.add(e.span)
		a.byClass[e.class].add(e.span)

		if e.isWork {
			a.work.add(e.span)
		}
	}

	return a
}

func (a *activity) temporal() Temporal {
	whole := a.extent.length()
	busy := a.any.length()
	compute := a.byClass[Compute].length()

	t := Temporal{
		SpanUS:        micros(whole),
		IdleUS:        micros(whole - busy),
		ComputeUS:     micros(compute),
		NonComputeUS:  micros(busy - compute),
		IdlePct:       percent(whole-busy, whole),
		ComputePct:    percent(compute, whole),
		NonComputePct: percent(busy-compute, whole),
	}

	if communication := a.byClass[Communication]; communication.length() > 0 {
		overlap := communication.intersect(a.byClass[Compute])
		t.OverlapPct = new(percent(overlap.length(), communication.length()))
	}

	return t
}

// classSet is a set of Compute, Communication and Memory, with a bit for each.
type classSet uint8

// classSets is the number of such sets.
const classSets classSet = 1 << Other

func setOf(class Class) classSet {
	return 1 << class
}

func (set classSet) includes(subset classSet) bool {
	return set&subset == subset
}

func (set classSet) String() string {
	var names []string

	for class := range Other {
		if set.includes(setOf(class)) {
			names = append(names, class.String())
		}
	}

	return strings.Join(names, "+")
}

// exclusiveTimes has, for each set, the time in which its classes run and no other does.
type exclusiveTimes [classSets]int64

func (a *activity) exclusiveTimes() exclusiveTimes {
	// together[set] is when all of the set's classes run, whatever else does.
	var together [classSets]union

	for class := range Other {
		single := setOf(class)
		together[single] = a.byClass[class]

		for set := classSet(1); set < single; set++ {
			together[set|single] = together[set].intersect(together[single])
		}
	}

	// Going from the largest set down, subtract the time that belongs to a superset.
	var times exclusiveTimes

	for set := classSets - 1; set > 0; set-- {
		times[set] = together[set].length()

		for larger := set + 1; larger < classSets; larger++ {
			if larger.includes(set) {
				times[set] -= times[larger]
			}
		}
	}

	return times
}

// kernelTypes lists the sets that ran, longest first.
func (times exclusiveTimes) kernelTypes() []KernelType {
	all := sum(times[:])
	types := []KernelType{}

	for set, time := range times {
		if time > 0 {
			types = append(types, KernelType{classSet(set).String(), micros(time), percent(time, all)})
		}
	}

	slices.SortStableFunc(types, func(a, b KernelType) int { return cmp.Compare(b.TimeUS, a.TimeUS) })

	return types
}
