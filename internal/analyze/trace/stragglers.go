package trace

import (
	"slices"

	"github.com/gorun/gorun/internal/measure/stats"
)

// A rank is late in a step if it trails its peers by all of these, and a straggler if it is late in most steps.
const (
	latePeerShare = 0.10
	lateStepShare = 0.02
	lateFloorNS   = 200_000
	lateSteps     = 0.75
	// In fewer steps some rank is late in all by chance, so it must trail by this share of a step.
	fewSteps, fewStepsShare = 3, 0.2
)

// arrival is how long a rank took to reach a step's collectives. Every rank shows the same step time, since
// the early ones wait inside the collectives, so each measure leaves that wait out.
type arrival struct {
	step int64
	// onGPU is the step less its communication kernels.
	onGPU int64
	// onHost runs from the step's start to the call of its last collective, less the time inside calls.
	// Where ranks take turns on a device, kernels and the calls that wait for them show only whose turn it was.
	onHost int64
}

// arrivals returns them by the step's name.
func (r *recording) arrivals() map[string]arrival {
	communication, lastCollective := make([]union, len(r.steps)), make([]int64, len(r.steps))
	reach := func(time int64) int {
		at := r.stepAt(time)
		if at < 0 || time > r.steps[at].end {
			return -1
		}
		lastCollective[at] = max(lastCollective[at], time-r.steps[at].start)
		return at
	}
	for i := range r.gpu {
		if e := &r.gpu[i]; e.class == Communication {
			if at := reach(r.askedAt(e)); at >= 0 {
				communication[at] = communication[at].with(e.span)
			}
		}
	}
	var calls []span
	for _, e := range r.host {
		if r.own != nil && (e.inDriver || r.names[e.name].isOwnCall) {
			calls = append(calls, e.span)
		}
	}
	inCalls, arrivals := unite(calls), map[string]arrival{}
	for i, s := range r.steps {
		before := s.span
		if len(communication[i]) > 0 {
			before.end = s.start + lastCollective[i]
		}
		arrivals[r.names[s.name].text] = arrival{s.length(), s.length() - communication[i].length(), before.length() - inCalls.within(before)}
	}
	return arrivals
}

// Lateness is the evidence against a straggler. Its times are medians over the steps in which it was late.
type Lateness struct {
	Rank      int     `json:"rank"`
	LateUS    float64 `json:"late_us"`
	StepPct   float64 `json:"step_pct"`
	LateSteps int     `json:"late_steps"`
	Steps     int     `json:"steps"`
}

// takeTurns reports whether ranks may share a device. Only our own traces can be known to.
func takeTurns(ranks []*Rank) bool {
	devices := map[int64]bool{}
	for _, r := range ranks {
		switch {
		case r.own == nil:
			return false
		case r.own.Device == "cpu" || r.own.RanksPerGPU > 1 || (r.own.RanksPerGPU == 0 && devices[r.Idle[0].Device]):
			return true
		}
		devices[r.Idle[0].Device] = true
	}
	return false
}

// findStragglers compares the ranks in each step that all of them have.
func findStragglers(ranks []*Rank) []Lateness {
	if len(ranks) < 2 {
		return nil
	}
	shared, steps := takeTurns(ranks), 0
	delays, shares := make([][]float64, len(ranks)), make([][]float64, len(ranks))
	for name := range ranks[0].arrivals {
		var times, lengths []float64
		for _, r := range ranks {
			if a, has := r.arrivals[name]; has && shared {
				times, lengths = append(times, float64(a.onHost)), append(lengths, float64(a.step))
			} else if has {
				times, lengths = append(times, float64(a.onGPU)), append(lengths, float64(a.step))
			}
		}
		if len(times) < len(ranks) {
			continue
		}
		steps++
		peers, length := stats.Median(slices.Sorted(slices.Values(times))[:len(times)-1]), stats.Median(lengths)
		for i, time := range times {
			if delay := time - peers; delay > max(latePeerShare*peers, lateStepShare*length, lateFloorNS) {
				delays[i], shares[i] = append(delays[i], delay), append(shares[i], percent(delay, float64(ranks[i].arrivals[name].step)))
			}
		}
	}
	var late []Lateness
	for i, r := range ranks {
		count := len(delays[i])
		if count > 0 && float64(count) >= lateSteps*float64(steps) && (steps >= fewSteps || slices.Min(shares[i]) > 100*fewStepsShare) {
			late = append(late, Lateness{r.Rank, stats.Median(delays[i]) / 1e3, stats.Median(shares[i]), count, steps})
		}
	}
	return late
}
