package harness

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gorun/gorun/internal/results"
	"github.com/gorun/gorun/plugins/pluginpb"
)

const (
	// maxNames is the most phases, metrics or counters that a case may have, which bounds their memory.
	maxNames = 64
	// largestFigure keeps sums of squares finite.
	largestFigure = 1e100
)

// record is what one rank has measured of a case. Each phase has a time for every step.
type record struct {
	StepNS    []int64
	PhaseNS   map[string][]int64
	PeakBytes map[string]int64
	Counters  map[string]int64
	Metrics   map[string]series
}

type series struct {
	Unit   string
	Values []float64
}

func (r *record) add(response *pluginpb.RunResponse) {
	if r.Counters == nil {
		*r = record{PhaseNS: map[string][]int64{}, PeakBytes: map[string]int64{}, Counters: map[string]int64{}, Metrics: map[string]series{}}
	}
	before := len(r.StepNS)
	r.StepNS = append(r.StepNS, response.GetStepNs()...)
	for _, phase := range response.GetPhases() {
		r.PhaseNS[phase.GetName()] = append(padded(r.PhaseNS[phase.GetName()], before), phase.GetStepNs()...)
		if phase.PeakBytes != nil {
			r.PeakBytes[phase.GetName()] = max(r.PeakBytes[phase.GetName()], phase.GetPeakBytes())
		}
	}
	for name, times := range r.PhaseNS {
		r.PhaseNS[name] = padded(times, len(r.StepNS))
	}
	for name, count := range response.GetCounters() {
		r.Counters[name] += count
	}
	for _, metric := range response.GetMetrics() {
		if len(metric.GetValues()) > 0 {
			r.Metrics[metric.GetName()] = series{metric.GetUnit(), append(r.Metrics[metric.GetName()].Values, metric.GetValues()...)}
		}
	}
}

// padded gives exactly so many times, with none for the steps that lacked the phase.
func padded(times []int64, steps int) []int64 {
	return append(times, make([]int64, max(0, steps-len(times)))...)[:steps]
}

// CheckResponse refuses an answer to Run that cannot be a measurement of so many steps.
func CheckResponse(response *pluginpb.RunResponse, steps int) error {
	check := func(what string, times []int64) error {
		if len(times) != steps {
			return fmt.Errorf("asked for %d steps, it returned %d %s", steps, len(times), what)
		}
		if slices.Min(times) < 0 || slices.Max(times) > int64(24*time.Hour) {
			return fmt.Errorf("its %s run from %d to %d ns, which no clock gave", what, slices.Min(times), slices.Max(times))
		}
		return nil
	}
	if most := max(len(response.GetPhases()), len(response.GetMetrics()), len(response.GetCounters())); most > maxNames {
		return fmt.Errorf("it returned %d phases, metrics or counters, over the limit of %d; keep their names the same in every step", most, maxNames)
	}
	err := check("step times", response.GetStepNs())
	for _, phase := range response.GetPhases() {
		err = cmp.Or(err, check("times for phase "+phase.GetName(), phase.GetStepNs()))
	}
	for _, metric := range response.GetMetrics() {
		values := metric.GetValues()
		if at := slices.IndexFunc(values, func(value float64) bool { return !isFigure(value) }); at >= 0 {
			err = cmp.Or(err, fmt.Errorf("its metric %s is %v, and must be a finite number", metric.GetName(), values[at]))
		} else if len(values) > steps {
			err = cmp.Or(err, fmt.Errorf("its metric %s has %d values for %d steps; record it at most once a step", metric.GetName(), len(values), steps))
		}
	}
	return err
}

func isFigure(value float64) bool { return math.Abs(value) < largestFigure } // false for NaN

// readWork returns the arithmetic that a rank declares for each case.
func readWork(response *pluginpb.SetupResponse) (map[string]*results.Efficiency, error) {
	work := map[string]*results.Efficiency{}
	for name, w := range response.GetWork() {
		if !isFigure(w.GetFlops()) || !isFigure(w.GetRecomputedFlops()) || w.GetFlops() < 1 || w.GetRecomputedFlops() < 0 {
			return nil, fmt.Errorf("case %s declares %v FLOPs and %v recomputed; they must be finite, and the first at least 1", name, w.GetFlops(), w.GetRecomputedFlops())
		}
		work[name] = &results.Efficiency{FLOPs: w.GetFlops(), RecomputedFLOPs: w.GetRecomputedFlops(), Precision: cmp.Or(w.GetPrecision(), "fp32")}
	}
	return work, nil
}
