package trace

import (
	"slices"

	"github.com/gorun/gorun/internal/measure/stats"
)

// A rank is late in a step if it trails its peers' median by more than each of these.
const (
	lateShareOfPeers = 0.10
	lateShareOfStep  = 0.02
	lateFloorNS      = 200_000
)

// Lateness is the evidence against a straggler. Its times are medians over the steps in which it was late.
type Lateness struct {
	Rank      int     `json:"rank"`
	LateUS    float64 `json:"late_us"`
	StepPct   float64 `json:"step_pct"`
	LateSteps int     `json:"late_steps"`
	Steps     int     `json:"steps"`
}

// delays has one entry for each step in which a rank was late.
type delays struct {
	nanoseconds []float64
	stepPct     []float64
}

// findStragglers compares the ranks in each step that all of them have.
func findStragglers(ranks []*Rank) []Lateness {
	if len(ranks) < 2 {
		return nil
	}

	steps := commonSteps(ranks)
	isShared := mayShareDevice(ranks)
	byRank := make([]delays, len(ranks))

	for _, name := range steps {
		for i, delay := range delaysInStep(ranks, name, isShared) {
			if delay > 0 {
				d := &byRank[i]
				d.nanoseconds = append(d.nanoseconds, delay)
				d.stepPct = append(d.stepPct, percent(delay, float64(ranks[i].arrivals[name].step)))
			}
		}
	}

	var stragglers []Lateness

	for i, d := range byRank {
		if d.makeAStraggler(len(steps)) {
			stragglers = append(stragglers, Lateness{
				Rank:      ranks[i].Rank,
				LateUS:    stats.Median(d.nanoseconds) / 1e3,
				StepPct:   stats.Median(d.stepPct),
				LateSteps: len(d.nanoseconds),
				Steps:     len(steps),
			})
		}
	}

	return stragglers
}

// commonSteps returns the names of the steps that every rank has.
func commonSteps(ranks []*Rank) []string {
	counts := map[string]int{}

	var names []string

	for _, r := range ranks {
		for name := range r.arrivals {
			counts[name]++

			if counts[name] == len(ranks) {
				names = append(names, name)
			}
		}
	}

	return names
}

// delaysInStep returns how far each rank trails its peers, or 0 for one that is not late.
func delaysInStep(ranks []*Rank, name string, isShared bool) []float64 {
	var times, stepTimes []float64

	for _, r := range ranks {
		a := r.arrivals[name]
		stepTimes = append(stepTimes, float64(a.step))

		if isShared {
			times = append(times, float64(a.onHost))
		} else {
			times = append(times, float64(a.ownWork))
		}
	}

	// Leaving out the slowest keeps a straggler from being its own peer when there are only two ranks.
	sorted := slices.Sorted(slices.Values(times))
	peers := stats.Median(sorted[:len(sorted)-1])
	threshold := max(lateShareOfPeers*peers, lateShareOfStep*stats.Median(stepTimes), lateFloorNS)

	late := make([]float64, len(ranks))

	for i, time := range times {
		if time-peers > threshold {
			late[i] = time - peers
		}
	}

	return late
}

// makeAStraggler reports whether a rank was late too often for chance.
func (d delays) makeAStraggler(steps int) bool {
	const (
		minShareOfSteps = 0.75
		// In fewer steps than this some rank is late in all of them by chance, so it must be far behind.
		enoughSteps  = 3
		farBehindPct = 20
	)

	lateSteps := len(d.nanoseconds)
	if lateSteps == 0 || float64(lateSteps) < minShareOfSteps*float64(steps) {
		return false
	}

	return steps >= enoughSteps || slices.Min(d.stepPct) > farBehindPct
}

// mayShareDevice reports whether ranks take turns on a device. Only gorun's own traces can show that.
func mayShareDevice(ranks []*Rank) bool {
	isUsed := map[int64]bool{}

	for _, r := range ranks {
		if r.gorun == nil || !r.hasGPU {
			return false
		}

		device := r.Idle[0].Device
		repeatsDevice := r.gorun.RanksPerGPU == 0 && isUsed[device] // the header does not say

		if r.gorun.Device == "cpu" || r.gorun.RanksPerGPU > 1 || repeatsDevice {
			return true
		}

		isUsed[device] = true
	}

	return false
}

// ranksOf never returns nil.
func ranksOf(stragglers []Lateness) []int {
	ranks := []int{}
	for _, late := range stragglers {
		ranks = append(ranks, late.Rank)
	}

	return ranks
}
