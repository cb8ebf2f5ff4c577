package tracing

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

// launches returns two steps with a launch every 100 ns. Each launch has a span, a call and a kernel,
// listed by source as the recorder has them. Every kernel runs after the last call.
func launches(count int, from int64) *Recording {
	delays := map[kind]int64{span: 0, driverCall: 10, kernel: 5000}

	r := &Recording{steps: []interval{{from, from + 500}, {from + 500, from + 1000}}}
	for _, of := range []kind{kernel, driverCall, span} {
		for i := range int64(count) {
			start := from + 100*i + delays[of]
			r.events = append(r.events, event{
				kind:        of,
				name:        `"needs quoting"`,
				start:       start,
				end:         start + 50,
				correlation: uint32(i + 1),
			})
		}
	}

	return r
}

func TestTheEventLimitKeepsWholeLaunches(t *testing.T) {
	r := launches(10, 0)
	r.keepEarliest(11)

	kept := map[kind]int{}
	for _, e := range r.events {
		kept[e.kind]++
	}

	if want := (map[kind]int{span: 3, driverCall: 3, kernel: 3}); !maps.Equal(kept, want) {
		t.Errorf("kept %v, want %v", kept, want)
	}
	if r.Dropped != 21 {
		t.Errorf("dropped %d, want 21", r.Dropped)
	}
	if want := []interval{{0, 300}}; !slices.Equal(r.steps, want) {
		t.Errorf("the steps are %v, want %v", r.steps, want)
	}
}

// firstStepTime writes a trace on a node whose clock is wrong by this much, and returns the time of its first step.
func firstStepTime(t *testing.T, trueTime int64, clockError time.Duration) string {
	var text strings.Builder
	if err := launches(1, trueTime+int64(clockError)).Write(&text, Place{ClockOffset: -clockError}); err != nil {
		t.Fatal(err)
	}

	var trace struct {
		BaseTimeNanoseconds json.Number
		TraceEvents         []struct{ TS json.Number }
	}
	if err := json.Unmarshal([]byte(text.String()), &trace); err != nil {
		t.Fatal(err)
	}

	firstStep := trace.TraceEvents[2] // after the two processes' names
	if firstStep.TS == "" {
		t.Fatalf("the first step has no time:\n%s", text.String())
	}

	return string(trace.BaseTimeNanoseconds + "+" + firstStep.TS)
}

func TestNodesWhoseClocksDifferWriteTheSameTimes(t *testing.T) {
	moment := now()

	exact := firstStepTime(t, moment, 0)
	corrected := firstStepTime(t, moment, 1234567*time.Nanosecond)
	if exact != corrected {
		t.Errorf("one node wrote %s, and the other %s", exact, corrected)
	}
}
