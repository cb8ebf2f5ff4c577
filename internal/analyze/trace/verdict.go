package trace

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gorun/gorun/units"
)

// A change smaller than this share of A's time is not worth naming: one pair of traces cannot tell it from noise.
const noticeableShare = 0.02

// Verdict says in plain words where two traces differ.
type Verdict struct {
	// Place holds most of the added or saved time, and Name changed most in it. Both are absent if little changed.
	Place   Place  `json:"place,omitempty"`
	Name    string `json:"name,omitempty"`
	Summary string `json:"summary"`
}

func (d *Diff) judge(changes []Change) (v Verdict) {
	unit := map[string]string{PerStep: " a step", PerLaunch: " a launch"}[d.Per]
	noticeable := noticeableShare * d.A.TimeUS
	direction := math.Copysign(1, d.DeltaUS)
	overall := fmt.Sprintf("B takes %s %s than A%s (%+.1f%%).", units.FormatMicros(math.Abs(d.DeltaUS)), moreOrLess(d.DeltaUS), unit, percent(d.DeltaUS, d.A.TimeUS))
	lead := map[float64]string{1: "The added time is in", -1: "The saved time is in"}[direction]
	isSame := math.Abs(d.DeltaUS) <= noticeable
	if isSame {
		overall, lead, direction = fmt.Sprintf("A and B take about the same time%s.", unit), "But time has moved into", 1
	}
	p := d.cause(changes, direction)
	if direction*p.DeltaUS <= 0 || (isSame && p.DeltaUS <= noticeable) {
		return Verdict{Summary: overall}
	}
	inPlace := slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return c.Place != p.Place })
	c := slices.MaxFunc(inPlace, func(a, b Change) int { return cmp.Compare(direction*a.DeltaSelfUS, direction*b.DeltaSelfUS) })
	return Verdict{p.Place, c.Name, fmt.Sprintf("%s %s %s: %s %s%s. %s",
		overall, lead, p.Place, units.FormatMicros(math.Abs(p.DeltaUS)), moreOrLess(p.DeltaUS), unit, describe(c, unit))}
}

func moreOrLess(delta float64) string {
	if delta < 0 {
		return "less"
	}
	return "more"
}

// cause returns the place that explains the change. The host waits for a slower GPU, in a synchronisation
// or in a launch that finds the queue full, so time inside the driver gives way to a like change on the GPU.
func (d *Diff) cause(changes []Change, direction float64) PlaceChange {
	var onHost, onGPU, waiting PlaceChange
	for _, p := range d.Places {
		best := &onHost
		if p.Place.OnGPU() {
			best = &onGPU
		} else if p.Place == WaitingCalls {
			best = &waiting
		}
		if direction*p.DeltaUS > direction*best.DeltaUS {
			*best = p
		}
	}
	outsideDriver := 0.0
	for _, c := range changes {
		if c.Place == onHost.Place && (c.Place == HostCode || strings.HasPrefix(c.Name, ownPrefix)) {
			outsideDriver += direction * c.DeltaSelfUS
		}
	}
	const like, unexplained = 0.7, 4
	switch host, gpu := direction*onHost.DeltaUS, direction*onGPU.DeltaUS; {
	case direction*waiting.DeltaUS > unexplained*max(host, gpu):
		return waiting
	case gpu > max(like*host, min(host, outsideDriver)):
		return onGPU
	}
	return onHost
}

func describe(c Change, unit string) string {
	name := Abbreviate(c.Name)
	switch {
	case c.Name == betweenEvents:
		return "The largest part is between the recorded events, where the trace does not say what ran."
	case c.A.Count == 0:
		return fmt.Sprintf("The largest part is %s, which only B has.", name)
	case c.B.Count == 0:
		return fmt.Sprintf("The largest part is %s, which only A has.", name)
	case math.Abs(c.B.Count-c.A.Count)*c.A.SelfPerCallUS > math.Abs(c.DeltaSelfUS)/2:
		return fmt.Sprintf("The largest part is %s, whose count went from %.6g to %.6g%s.", name, c.A.Count, c.B.Count, unit)
	}
	text := fmt.Sprintf("The largest part is %s, whose self time went from %s to %s each", name, units.FormatMicros(c.A.SelfPerCallUS), units.FormatMicros(c.B.SelfPerCallUS))
	if strings.HasPrefix(c.Name, ownPrefix+"cu") {
		return text + ": that is outside the driver, where an interposer runs."
	}
	return text + "."
}
