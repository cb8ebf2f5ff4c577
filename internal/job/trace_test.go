package job

import (
	"fmt"
	"testing"
	"time"
)

func TestATraceWindowIsCompletedInTheUsersUnit(t *testing.T) {
	afterSteps := TraceStart{Steps: 9}
	afterTime := TraceStart{Time: time.Minute}

	for given, want := range map[TraceWindow]string{
		{}:                      "from step 2 or 0 s: 3 steps or 5 s",
		{Steps: 7}:              "from step 2 or 0 s: 7 steps or 0 s",
		{Duration: time.Second}: "from step - or 0 s: 0 steps or 1 s",
		{Start: afterSteps}:     "from step 9 or 0 s: 3 steps or 0 s",
		{Start: afterTime}:      "from step - or 60 s: 0 steps or 5 s",

		{Start: afterTime, Steps: 7}:               "from step - or 60 s: 7 steps or 0 s",
		{Start: afterSteps, Duration: time.Second}: "from step 9 or 0 s: 0 steps or 1 s",
	} {
		window := given.withDefaults()

		step := "-"
		if window.StartStep != nil {
			step = fmt.Sprint(*window.StartStep)
		}

		got := fmt.Sprintf("from step %s or %g s: %d steps or %g s",
			step, window.StartSeconds, window.Steps, window.Seconds)
		if got != want {
			t.Errorf("%+v: %s, want %s", given, got, want)
		}
	}
}
