package conformance

import (
	"fmt"
	"slices"
	"time"

	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
)

// clockTolerance allows for a plugin whose clock is coarser than ours.
const clockTolerance = time.Millisecond

// checkRunResponse validates a response to Run as a real job does, and also checks that the phases
// fit in their step.
func checkRunResponse(response *pluginpb.RunResponse, steps int, callTime time.Duration) error {
	if err := host.CheckRun(response, steps); err != nil {
		return err
	}

	if err := host.CheckStepTimes(response, callTime); err != nil {
		return err
	}

	return checkPhasesFit(response)
}

func checkPhasesFit(response *pluginpb.RunResponse) error {
	remainingNS := slices.Clone(response.GetStepNs())

	for _, phase := range response.GetPhases() {
		for step, ns := range phase.GetStepNs() {
			remainingNS[step] -= ns

			if time.Duration(remainingNS[step]) < -clockTolerance {
				return fmt.Errorf("its phase %s took %d ns, which with the other phases does not fit in a step of %d",
					phase.GetName(), ns, response.GetStepNs()[step])
			}
		}
	}

	return nil
}
