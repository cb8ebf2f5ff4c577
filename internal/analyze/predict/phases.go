package predict

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
)

// phase is a run of steps under one set of prices.
type phase struct {
	// free lists the groups whose collectives take no time.
	free     []groupKey
	freesAll bool
	isTrace  bool
	// stepsMS is empty until the phase has been measured.
	stepsMS []float64
}

func (p *phase) frees(g groupKey) bool {
	return p != nil && (p.freesAll || slices.Contains(p.free, g))
}

// measurement is what is known of one rank, from all of its runs so far.
type measurement struct {
	*pricer

	rank       int
	stepsAsked int
	wantsTrace bool
	say        func(string)

	// phases begins with the prediction itself. The others are planned once its collectives are known.
	phases []*phase
	// perStep counts each collective in a step of the first phase, and groups lists theirs, the busiest first.
	perStep map[collective]float64
	groups  []groupKey
	steps   int
	foundBy string
	// stepCalls is how many calls of an optimizer's step() each step of the first phase had, once that is measured.
	stepCalls int

	// pipelineRanks has a rank of each stage, and actions are this rank's in a typical step.
	pipelineRanks []int
	actions       []action

	caseName      string
	peakBytes     int64
	reservedBytes int64
	usesGloo      bool
	isTraced      bool
	warnings      []string
}

func (p *Prediction) newMeasurement(rank int, say func(string)) *measurement {
	return &measurement{
		pricer:     newPricer(p.Model, p.Job),
		rank:       rank,
		stepsAsked: p.Steps,
		say:        say,
		phases:     []*phase{{}},
	}
}

func (m *measurement) warn(warnings ...string) { results.Warn(&m.warnings, warnings...) }

// nextPhase returns the first that has not been measured, or nil.
func (m *measurement) nextPhase() *phase {
	for _, p := range m.phases {
		if len(p.stepsMS) == 0 {
			return p
		}
	}

	return nil
}

// phaseAfter returns nil after the last.
func (m *measurement) phaseAfter(p *phase) *phase {
	if next := slices.Index(m.phases, p) + 1; next < len(m.phases) {
		return m.phases[next]
	}

	return nil
}

// record completes a phase, whose steps made the calls.
func (m *measurement) record(p *phase, stepsMS []float64, steps int, calls []call) {
	p.stepsMS = stepsMS
	m.isTraced = m.isTraced || p.isTrace

	if m.perStep == nil {
		m.planPhases(steps, calls)
	}
}

// planPhases takes the calls of the first phase, and adds a phase to free each group that they use.
func (m *measurement) planPhases(steps int, calls []call) {
	// Groups past this number, or under this share of the communication, are freed with the one before them.
	const (
		maxPhases = 3
		minShare  = 0.02
	)

	m.steps = steps
	m.perStep = map[collective]float64{}

	for _, c := range calls {
		m.perStep[c.collective]++
	}

	for c := range m.perStep {
		m.perStep[c] /= float64(steps)
	}

	byGroup := m.millisByGroup(m.pricer)
	m.groups = slices.SortedFunc(maps.Keys(byGroup), func(a, b groupKey) int {
		return cmp.Or(cmp.Compare(byGroup[b], byGroup[a]), cmp.Compare(a.name, b.name))
	})

	for i, g := range m.groups {
		if i < maxPhases && byGroup[g] >= minShare*sum(byGroup) {
			m.phases = append(m.phases, &phase{})
		}

		m.phases[len(m.phases)-1].free = m.groups[:i+1]
	}

	if m.wantsTrace {
		m.phases = append(m.phases, &phase{isTrace: true})
	}
}

// millisByGroup returns each group's communication in a step.
func (m *measurement) millisByGroup(prices *pricer) map[groupKey]float64 {
	millis := map[groupKey]float64{}
	for c, count := range m.perStep {
		millis[c.group] += count * prices.timeOf(c) / 1e3
	}

	return millis
}

func (m *measurement) stepMS() float64 { return stats.Median(m.phases[0].stepsMS) }

// exposedByGroup returns what a step gained as each group was freed. Groups that were freed together share the gain
// by their communication. Noise can make a gain negative or too large, so it is kept within that communication.
func (m *measurement) exposedByGroup() map[groupKey]float64 {
	const (
		noisyShareOfCommunication = 0.25
		noisyShareOfStep          = 0.02
	)

	communication := m.millisByGroup(m.pricer)
	exposed := map[groupKey]float64{}
	stepMS := m.stepMS()

	for _, p := range m.phases[1:] {
		if p.isTrace {
			continue
		}

		freed := p.free[len(exposed):]
		freedMS := 0.0

		for _, g := range freed {
			freedMS += communication[g]
		}

		measuredGain := stepMS - stats.Median(p.stepsMS)
		gain := min(max(measuredGain, 0), freedMS)

		if math.Abs(measuredGain-gain) > max(noisyShareOfCommunication*freedMS, noisyShareOfStep*stepMS) {
			m.warn("the steps' times drifted by more than communication explains, so its exposed part is unreliable")
		}

		stepMS -= gain

		for _, g := range freed {
			exposed[g] = 0
			if gain > 0 {
				exposed[g] = gain * communication[g] / freedMS
			}
		}
	}

	return exposed
}

func (m *measurement) hasOneSidedTransfer() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(m.perStep)), func(c collective) bool { return c.isOneSided })
}

func sum[K comparable](values map[K]float64) float64 {
	total := 0.0
	for _, value := range values {
		total += value
	}

	return total
}
