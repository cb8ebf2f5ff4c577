package conformance

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gorun/gorun/internal/units"
	"github.com/gorun/gorun/plugins/pluginpb"
)

// clockSlack allows for a plugin's clock that is coarser than ours.
const clockSlack = time.Millisecond

var precisions = []string{"", "fp64", "fp32", "tf32", "fp16", "bf16", "fp8"}

func isFinite(value float64) bool { return !math.IsNaN(value) && !math.IsInf(value, 0) }

// judgeSteps checks the answer to a call for so many steps, which took that long.
func judgeSteps(response *pluginpb.RunResponse, steps int, took time.Duration) error {
	times := response.GetStepNs()
	if len(times) != steps {
		return fmt.Errorf("asked for %s, it returned %s", units.Count(steps, "step"), units.Count(len(times), "step time"))
	}
	var total float64 // which cannot overflow
	for _, ns := range times {
		if total += float64(ns); ns < 0 {
			return fmt.Errorf("it says that a step took %d ns; time each with a monotonic clock", ns)
		}
	}
	if total == 0 || total > float64(took+clockSlack) {
		return fmt.Errorf("its step times add up to %.0f ns, in a call that took %d; time each step, in nanoseconds", total, took)
	}
	if err := judgePhases(response.GetPhases(), times); err != nil {
		return err
	}
	for name, count := range response.GetCounters() {
		if count < 0 {
			return fmt.Errorf("its counter %s fell by %d; a counter is a running total", name, -count)
		}
	}
	for _, metric := range response.GetMetrics() {
		if len(metric.GetValues()) > steps {
			return fmt.Errorf("its metric %s has %d values in %s; record at most one a step", metric.GetName(), len(metric.GetValues()), units.Count(steps, "step"))
		}
		if at := slices.IndexFunc(metric.GetValues(), func(value float64) bool { return !isFinite(value) }); at >= 0 {
			return fmt.Errorf("its metric %s is %v; record only finite values", metric.GetName(), metric.GetValues()[at])
		}
	}
	return nil
}

func judgePhases(phases []*pluginpb.Phase, stepNS []int64) error {
	left := slices.Clone(stepNS)
	for _, phase := range phases {
		if len(phase.GetStepNs()) != len(stepNS) {
			return fmt.Errorf("its phase %s has %s in %s", phase.GetName(), units.Count(len(phase.GetStepNs()), "time"), units.Count(len(stepNS), "step"))
		}
		for step, ns := range phase.GetStepNs() {
			if left[step] -= ns; ns < 0 || left[step] < -int64(clockSlack) {
				return fmt.Errorf("its phase %s took %d ns, which with the other phases does not fit in a step of %d", phase.GetName(), ns, stepNS[step])
			}
		}
	}
	return nil
}

func judgeWork(work map[string]*pluginpb.Work) error {
	for name, w := range work {
		if !isFinite(w.GetFlops()+w.GetRecomputedFlops()) || min(w.GetFlops(), w.GetRecomputedFlops()) < 0 || !slices.Contains(precisions, w.GetPrecision()) {
			return fmt.Errorf("the work of case %s is %v and %v FLOPs at %q; give finite counts, and one of %v",
				name, w.GetFlops(), w.GetRecomputedFlops(), w.GetPrecision(), precisions[1:])
		}
	}
	return nil
}
