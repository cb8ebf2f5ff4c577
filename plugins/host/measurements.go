package host

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gorun/gorun/plugins/pluginpb"
)

const (
	// maxMagnitude bounds the numbers that a plugin reports, so that sums of their squares stay finite.
	maxMagnitude = 1e100
	// maxStepTime is a time so long that it must have come from a wrong clock or unit.
	maxStepTime = 24 * time.Hour
)

// precisions lists the values of Work.Precision. The empty one means fp32.
var precisions = []string{"fp64", "fp32", "tf32", "fp16", "bf16", "fp8"}

// isFinite is false for NaN, for infinities, and for numbers too large to compute statistics of.
func isFinite(value float64) bool {
	return math.Abs(value) < maxMagnitude
}

// CheckRun returns an error if a response to Run cannot be a measurement of this many steps.
func CheckRun(response *pluginpb.RunResponse, steps int) error {
	if err := checkTimes("step times", response.GetStepNs(), steps); err != nil {
		return err
	}

	for _, phase := range response.GetPhases() {
		if err := checkTimes("times for phase "+phase.GetName(), phase.GetStepNs(), steps); err != nil {
			return err
		}
	}

	for name, increase := range response.GetCounters() {
		if increase < 0 {
			return fmt.Errorf("its counter %s fell by %d; a counter is a running total", name, -increase)
		}
	}

	for _, metric := range response.GetMetrics() {
		if err := checkMetric(metric, steps); err != nil {
			return err
		}
	}

	return nil
}

// CheckStepTimes returns an error if the step times in a response to Run cannot be true of a call
// that took callTime: a step took no time, or the steps together took longer than the call.
// The response must have passed [CheckRun].
func CheckStepTimes(response *pluginpb.RunResponse, callTime time.Duration) error {
	var totalNS float64 // a million long steps would overflow an integer
	for _, ns := range response.GetStepNs() {
		totalNS += float64(ns)
	}

	// The plugin's clock may be coarser than ours, or run at a slightly different rate.
	longestPossible := callTime + callTime/100 + time.Millisecond

	if totalNS > float64(longestPossible) {
		return fmt.Errorf("its step times add up to %.0f ns, in a call that took %d; time each step, in nanoseconds",
			totalNS, callTime)
	}

	if slices.Contains(response.GetStepNs(), 0) {
		return errors.New("it says that a step took 0 ns; time each step with a monotonic clock, in nanoseconds")
	}

	return nil
}

func checkTimes(what string, nanoseconds []int64, steps int) error {
	if len(nanoseconds) != steps {
		return fmt.Errorf("it returned the wrong number of %s: %d, not %d", what, len(nanoseconds), steps)
	}

	if steps == 0 {
		return nil
	}

	shortest := slices.Min(nanoseconds)
	longest := slices.Max(nanoseconds)

	if shortest < 0 || time.Duration(longest) > maxStepTime {
		return fmt.Errorf("its %s run from %d to %d ns; time each with a monotonic clock", what, shortest, longest)
	}

	return nil
}

func checkMetric(metric *pluginpb.Metric, steps int) error {
	values := metric.GetValues()

	for _, value := range values {
		if !isFinite(value) {
			return fmt.Errorf("its metric %s is %v; record only finite values", metric.GetName(), value)
		}
	}

	if len(values) > steps {
		return fmt.Errorf("its metric %s has %d values and the steps are %d; record at most one a step",
			metric.GetName(), len(values), steps)
	}

	return nil
}

// CheckWork returns an error if no efficiency can be computed from the work that a case declares.
func CheckWork(workByCase map[string]*pluginpb.Work) error {
	for name, work := range workByCase {
		validFLOPs := isFinite(work.GetFlops()) && work.GetFlops() >= 1
		validRecomputed := isFinite(work.GetRecomputedFlops()) && work.GetRecomputedFlops() >= 0
		validPrecision := work.GetPrecision() == "" || slices.Contains(precisions, work.GetPrecision())

		if !validFLOPs || !validRecomputed || !validPrecision {
			return fmt.Errorf("the work of case %s is %v and %v FLOPs at %q; "+
				"give finite counts, the first at least 1, and one of %v",
				name, work.GetFlops(), work.GetRecomputedFlops(), work.GetPrecision(), precisions)
		}
	}

	return nil
}
