package conformance

import (
	"fmt"
	"slices"
	"time"

	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
)

// clockSlack allows for a plugin's clock that is coarser than ours.
const clockSlack = time.Millisecond

// judgeSteps checks the answer to a call for so many steps as a run would, and against the time that the call took.
func judgeSteps(response *pluginpb.RunResponse, steps int, took time.Duration) error {
	if err := host.CheckRun(response, steps); err != nil {
		return err
	}
	var total int64
	for _, ns := range response.GetStepNs() {
		total += ns
	}
	if total == 0 || total > int64(took+clockSlack) {
		return fmt.Errorf("its step times add up to %d ns, in a call that took %d; time each step, in nanoseconds", total, took)
	}
	left := slices.Clone(response.GetStepNs())
	for _, phase := range response.GetPhases() {
		for step, ns := range phase.GetStepNs() {
			if left[step] -= ns; left[step] < -int64(clockSlack) {
				return fmt.Errorf("its phase %s took %d ns, which with the other phases does not fit in a step of %d", phase.GetName(), ns, response.GetStepNs()[step])
			}
		}
	}
	return nil
}
