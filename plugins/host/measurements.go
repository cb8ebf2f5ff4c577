package host

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gorun/gorun/plugins/pluginpb"
)

// largestFigure keeps sums of squares finite.
const largestFigure = 1e100

func isFigure(value float64) bool { return math.Abs(value) < largestFigure } // false for NaN

// CheckRun refuses an answer to Run that cannot be a measurement of so many steps.
func CheckRun(response *pluginpb.RunResponse, steps int) error {
	if err := checkTimes("step times", response.GetStepNs(), steps); err != nil {
		return err
	}
	for _, phase := range response.GetPhases() {
		if err := checkTimes("times for phase "+phase.GetName(), phase.GetStepNs(), steps); err != nil {
			return err
		}
	}
	for name, count := range response.GetCounters() {
		if count < 0 {
			return fmt.Errorf("its counter %s fell by %d; a counter is a running total", name, -count)
		}
	}
	for _, metric := range response.GetMetrics() {
		values := metric.GetValues()
		if at := slices.IndexFunc(values, func(value float64) bool { return !isFigure(value) }); at >= 0 {
			return fmt.Errorf("its metric %s is %v; record only finite values", metric.GetName(), values[at])
		} else if len(values) > steps {
			return fmt.Errorf("its metric %s has %d values and the steps are %d; record at most one a step", metric.GetName(), len(values), steps)
		}
	}
	return nil
}

func checkTimes(what string, times []int64, steps int) error {
	if len(times) != steps {
		return fmt.Errorf("it returned the wrong number of %s: %d, not %d", what, len(times), steps)
	} else if slices.Min(times) < 0 || slices.Max(times) > int64(24*time.Hour) {
		return fmt.Errorf("its %s run from %d to %d ns; time each with a monotonic clock", what, slices.Min(times), slices.Max(times))
	}
	return nil
}

// CheckWork refuses declared arithmetic from which no efficiency can follow.
func CheckWork(work map[string]*pluginpb.Work) error {
	precisions := []string{"", "fp64", "fp32", "tf32", "fp16", "bf16", "fp8"}
	for name, w := range work {
		if !isFigure(w.GetFlops()) || !isFigure(w.GetRecomputedFlops()) || w.GetFlops() < 1 || w.GetRecomputedFlops() < 0 || !slices.Contains(precisions, w.GetPrecision()) {
			return fmt.Errorf("the work of case %s is %v and %v FLOPs at %q; give finite counts, the first at least 1, and one of %v",
				name, w.GetFlops(), w.GetRecomputedFlops(), w.GetPrecision(), precisions[1:])
		}
	}
	return nil
}
