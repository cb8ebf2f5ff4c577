package trace

import (
	"cmp"
	"slices"

	"github.com/gorun/gorun/units"
)

// HostTime divides the time of a trace that has no GPU events, such as one of training on CPUs over gloo.
// Its first three shares add up to 100.
type HostTime struct {
	// OperatorsPct is the time in which any thread runs an operator.
	OperatorsPct float64 `json:"operators_pct"`
	// CommunicationPct is the time in which only gloo's collectives run.
	CommunicationPct float64 `json:"communication_pct"`
	// OtherPct is the rest: Python, loading data, sleeping.
	OtherPct float64 `json:"other_pct"`
	// OverlapPct is the share of communication during which an operator runs too.
	OverlapPct *float64 `json:"overlap_pct,omitempty"`
}

// Operator is the time of the host's events of one name. Self time leaves out the events nested in them.
type Operator struct {
	Name    string  `json:"name"`
	Count   int64   `json:"count"`
	SelfUS  float64 `json:"self_us"`
	TotalUS float64 `json:"total_us"`
}

// hostTime returns when any wanted event runs, on any thread.
func (r *recording) hostTime(isWanted func(*hostEvent) bool) union {
	var spans []span

	for i := range r.host {
		if e := &r.host[i]; isWanted(e) {
			spans = append(spans, e.span)
		}
	}

	return unionOf(spans)
}

// operatorTime returns when operators compute. An operator that calls torch.distributed may be waiting for a peer,
// so only the operators nested in it count.
func (r *recording) operatorTime() union {
	distributed := r.hostTime(func(e *hostEvent) bool { return r.names[e.name].isDistributedCall })

	return r.hostTime(func(e *hostEvent) bool { return e.isOperator && distributed.lengthWithin(e.span) == 0 })
}

// hostWindow returns the steps or, without any, the whole trace.
func (r *recording) hostWindow() union {
	if len(r.steps) == 0 {
		return union{r.extent()}
	}

	var window union
	for _, s := range r.steps {
		window.add(s.span)
	}

	return window
}

func (r *Rank) measureHost(from *recording, nested []nesting, options Options) {
	window := from.hostWindow()
	operators := from.operatorTime().intersect(window)
	communication := from.hostTime(func(e *hostEvent) bool { return from.names[e.name].isHostCollective })
	communication = communication.intersect(window)

	hidden := communication.intersect(operators).length()
	exposed := communication.length() - hidden

	r.Host = &HostTime{
		OperatorsPct:     percent(operators.length(), window.length()),
		CommunicationPct: percent(exposed, window.length()),
		OtherPct:         percent(window.length()-operators.length()-exposed, window.length()),
	}

	if communication.length() > 0 {
		r.Host.OverlapPct = new(percent(hidden, communication.length()))
	}

	r.Diagnosis = r.Host.bottleneck()
	r.KernelTypes = []KernelType{}
	r.TopKernels = []Kernel{}
	r.Idle = []Idle{}
	r.Copies = []Copy{}
	r.Launches = from.launches(nested, from.extent())

	if options.Timeline {
		r.Overview = from.timeline(nested, window[0].hull(window[len(window)-1]))
		r.Overview.Tracks = append(r.Overview.Tracks, from.operatorTrack(nested, r.Overview))
	}
}

func (h *HostTime) bottleneck() Kind {
	switch max(h.OperatorsPct, h.CommunicationPct, h.OtherPct) {
	case h.OperatorsPct:
		return ComputeBound
	case h.CommunicationPct:
		return CommunicationBound
	default:
		return HostBound
	}
}

// topOperators returns the names with the most self time on the host.
func (t totals) topOperators(limit int) []Operator {
	var operators []Operator

	for key, sum := range t {
		if !key.place.OnGPU() {
			operators = append(operators, Operator{key.name, sum.count, micros(sum.selfTime), micros(sum.time)})
		}
	}

	slices.SortFunc(operators, func(a, b Operator) int {
		return cmp.Or(cmp.Compare(b.SelfUS, a.SelfUS), cmp.Compare(a.Name, b.Name))
	})

	return operators[:min(limit, len(operators))]
}

// diagnoseHost explains the bottleneck of a rank that has no GPU events.
func diagnoseHost(r *Rank) Diagnosis {
	d := Diagnosis{Kind: r.Diagnosis}

	switch d.Kind {
	case CommunicationBound:
		d.Summary = "The process spends more time in collectives alone than on anything else."
		d.addAdvice("Overlap collectives with compute, or send fewer and larger messages.")
	case HostBound:
		d.Summary = "Most of the time is outside PyTorch's operators."
		d.addAdvice("Look at loading data and at Python: record with with_stack=True to see which functions run.")
	default:
		d.Summary = "Operators on the CPU set the pace."
		d.addAdvice("Speed up the top operators, and check that OMP_NUM_THREADS gives each rank its share of cores.")
	}

	d.addEvidence("Operators run for %.0f%% of the time, only collectives for %.0f%%, and neither for %.0f%%.",
		r.Host.OperatorsPct, r.Host.CommunicationPct, r.Host.OtherPct)

	for _, top := range r.totals.topOperators(1) {
		d.addEvidence("The most self time, %s, is in %s.", units.FormatMicros(top.SelfUS), Abbreviate(top.Name))
	}

	return d
}
