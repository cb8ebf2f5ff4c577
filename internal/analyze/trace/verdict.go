package trace

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gorun/gorun/units"
)

// noiseShare is the share of A's time below which one pair of traces cannot tell a change from noise.
const noiseShare = 0.02

// Verdict says in plain words where two traces differ.
type Verdict struct {
	// Place holds most of the added or saved time, and Name changed most in it. Both are absent if little changed.
	Place   Place  `json:"place,omitempty"`
	Name    string `json:"name,omitempty"`
	Summary string `json:"summary"`
}

// direction is the sign of the change that a verdict explains.
type direction float64

const (
	slower direction = 1
	faster direction = -1
)

// of returns how far a change goes in this direction.
func (d direction) of(deltaUS float64) float64 {
	return float64(d) * deltaUS
}

func (d *Diff) judge(changes []Change) Verdict {
	noiseUS := noiseShare * d.A.TimeUS
	isSame := math.Abs(d.DeltaUS) <= noiseUS

	overall := fmt.Sprintf("B takes %s than A%s (%+.1f%%).",
		describeDelta(d.DeltaUS), d.unitPhrase(), percent(d.DeltaUS, d.A.TimeUS))
	way, lead := slower, "The added time is in"

	switch {
	case isSame:
		overall = "A and B take about the same time" + d.unitPhrase() + "."
		lead = "But time has moved into"
	case d.DeltaUS < 0:
		way, lead = faster, "The saved time is in"
	}

	cause := d.findCause(changes, way)
	if way.of(cause.DeltaUS) <= 0 || (isSame && cause.DeltaUS <= noiseUS) {
		return Verdict{Summary: overall}
	}

	inPlace := slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return c.Place != cause.Place })
	largest := slices.MaxFunc(inPlace, func(a, b Change) int {
		return cmp.Compare(way.of(a.DeltaSelfUS), way.of(b.DeltaSelfUS))
	})

	where := fmt.Sprintf("%s %s: %s%s.", lead, cause.Place, describeDelta(cause.DeltaUS), d.unitPhrase())

	return Verdict{
		Place:   cause.Place,
		Name:    largest.Name,
		Summary: overall + " " + where + " " + d.describeLargest(largest),
	}
}

// findCause returns the place that explains the change. The host waits for a slower GPU, in a synchronisation or
// in a launch that finds the queue full. So a similar change on the GPU takes precedence over one inside the driver.
func (d *Diff) findCause(changes []Change, way direction) PlaceChange {
	const (
		similarShare = 0.7
		// Waiting is itself the cause only if it changed this many times more than anything else.
		unexplainedFactor = 4
	)

	waiting := d.largestPlace(way, func(p Place) bool { return p == WaitingCalls })
	onHost := d.largestPlace(way, func(p Place) bool { return p != WaitingCalls && !p.OnGPU() })
	onGPU := d.largestPlace(way, Place.OnGPU)

	hostUS := way.of(onHost.DeltaUS)
	gpuUS := way.of(onGPU.DeltaUS)
	outsideDriverUS := way.of(deltaOutsideDriver(changes, onHost.Place))

	switch {
	case way.of(waiting.DeltaUS) > unexplainedFactor*max(hostUS, gpuUS):
		return waiting
	case gpuUS > similarShare*hostUS && gpuUS > min(hostUS, outsideDriverUS):
		return onGPU
	default:
		return onHost
	}
}

// largestPlace returns the wanted place that changed most in a direction, or the zero value if none did.
func (d *Diff) largestPlace(way direction, isWanted func(Place) bool) PlaceChange {
	var largest PlaceChange

	for _, p := range d.Places {
		if isWanted(p.Place) && way.of(p.DeltaUS) > way.of(largest.DeltaUS) {
			largest = p
		}
	}

	return largest
}

// deltaOutsideDriver returns the part of a host place's change that cannot be waiting for the GPU.
func deltaOutsideDriver(changes []Change, place Place) float64 {
	deltaUS := 0.0

	for _, c := range changes {
		if c.Place == place && (place == HostCode || strings.HasPrefix(c.Name, gorunPrefix)) {
			deltaUS += c.DeltaSelfUS
		}
	}

	return deltaUS
}

// unitPhrase returns " a step" or " a launch", or nothing for whole traces.
func (d *Diff) unitPhrase() string {
	if d.Per == PerTrace {
		return ""
	}

	return " a " + d.Per
}

func describeDelta(deltaUS float64) string {
	if deltaUS < 0 {
		return units.FormatMicros(-deltaUS) + " less"
	}

	return units.FormatMicros(deltaUS) + " more"
}

// describeLargest says whether a name appeared, vanished, or changed in count or in time.
func (d *Diff) describeLargest(c Change) string {
	opening := "The largest part is " + Abbreviate(c.Name)
	countExplainsMost := math.Abs(c.B.Count-c.A.Count)*c.A.SelfPerCallUS > math.Abs(c.DeltaSelfUS)/2

	switch {
	case c.Name == betweenEvents:
		return "The largest part is between the recorded events, where the trace does not say what ran."
	case c.A.Count == 0:
		return opening + ", which only B has."
	case c.B.Count == 0:
		return opening + ", which only A has."
	case countExplainsMost:
		return fmt.Sprintf("%s, whose count went from %.6g to %.6g%s.", opening, c.A.Count, c.B.Count, d.unitPhrase())
	}

	sentence := fmt.Sprintf("%s, whose self time went from %s to %s each",
		opening, units.FormatMicros(c.A.SelfPerCallUS), units.FormatMicros(c.B.SelfPerCallUS))

	if strings.HasPrefix(c.Name, gorunCUDAPrefix) {
		return sentence + ": that is outside the driver, where an interposer runs."
	}

	return sentence + "."
}
