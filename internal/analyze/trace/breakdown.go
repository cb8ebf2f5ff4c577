package trace

import (
	"cmp"
	"slices"
	"strings"
)

// Temporal parts the time from the GPU's first event to its last.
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

// occupancy is when the GPU ran anything, and when it ran each class.
type occupancy struct {
	all     union
	byClass [Other + 1]union
	extent  span
}

func (r *recording) occupancy() (o occupancy) {
	o.extent = r.gpu[0].span
	for i := range r.gpu {
		e := &r.gpu[i]
		o.all, o.byClass[e.class], o.extent = o.all.with(e.span), o.byClass[e.class].with(e.span), o.extent.hull(e.span)
	}
	return o
}

func (o *occupancy) temporal() Temporal {
	whole, busy, compute := o.extent.length(), o.all.length(), o.byClass[Compute].length()
	t := Temporal{
		SpanUS: micros(whole), IdleUS: micros(whole - busy), ComputeUS: micros(compute), NonComputeUS: micros(busy - compute),
		IdlePct: percent(whole-busy, whole), ComputePct: percent(compute, whole), NonComputePct: percent(busy-compute, whole),
	}
	if communication := o.byClass[Communication]; communication.length() > 0 {
		t.OverlapPct = new(percent(communication.shared(o.byClass[Compute]).length(), communication.length()))
	}
	return t
}

// combinations returns the time in which exactly each set of classes runs. A set has a bit for each class.
func (o *occupancy) combinations() (times [1 << Other]int64) {
	var common [1 << Other]union
	for class := range Other {
		bit := 1 << class
		common[bit] = o.byClass[class]
		for set := 1; set < bit; set++ {
			common[bit|set] = common[set].shared(common[bit])
		}
	}
	for set := len(times) - 1; set > 0; set-- {
		times[set] = common[set].length()
		for larger := set + 1; larger < len(times); larger++ {
			if larger&set == set {
				times[set] -= times[larger]
			}
		}
	}
	return times
}

func kernelTypes(combinations [1 << Other]int64) []KernelType {
	var all int64
	for _, time := range combinations {
		all += time
	}
	types := []KernelType{}
	for set, time := range combinations {
		var names []string
		for class := range Other {
			if set&(1<<class) != 0 {
				names = append(names, class.String())
			}
		}
		if time > 0 {
			types = append(types, KernelType{strings.Join(names, "+"), micros(time), percent(time, all)})
		}
	}
	slices.SortStableFunc(types, func(a, b KernelType) int { return cmp.Compare(b.TimeUS, a.TimeUS) })
	return types
}
