package tracing

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

// launches has a span, a call and a kernel for each, listed by source as the recorder has them. Every kernel runs after the last call.
func launches(count int, from int64) *Recording {
	r := &Recording{steps: [][2]int64{{from, from + 500}, {from + 500, from + 1000}}}
	for _, of := range []kind{kernel, driverCall, span} {
		for i := range int64(count) {
			start := from + 100*i + map[kind]int64{driverCall: 10, kernel: 5000}[of]
			r.events = append(r.events, event{kind: of, name: `"odd"`, start: start, end: start + 50, correlation: uint32(i + 1)})
		}
	}
	return r
}

func TestTheCapKeepsWholeLaunches(t *testing.T) {
	r := launches(10, 0)
	r.keepEarliest(11)
	kept := map[kind]int{}
	for _, e := range r.events {
		kept[e.kind]++
	}
	if kept[span] != 3 || kept[driverCall] != 3 || kept[kernel] != 3 || r.Dropped != 21 || len(r.steps) != 1 || r.steps[0][1] != 300 {
		t.Errorf("kept %v, dropped %d, steps %v", kept, r.Dropped, r.steps)
	}
}

func TestNodesWhoseClocksDifferWriteTheSameTimes(t *testing.T) {
	moment := now()
	firstStep := func(clockError time.Duration) string {
		var text strings.Builder
		var trace struct {
			BaseTimeNanoseconds json.Number
			TraceEvents         []struct{ TS json.Number }
		}
		if err := launches(1, moment+int64(clockError)).Write(&text, Place{ClockOffset: -clockError}); err != nil {
			t.Fatal(err)
		} else if err := json.Unmarshal([]byte(text.String()), &trace); err != nil {
			t.Fatal(err)
		}
		return string(trace.BaseTimeNanoseconds + "+" + trace.TraceEvents[2].TS)
	}
	if ours, theirs := firstStep(0), firstStep(1234567*time.Nanosecond); ours != theirs {
		t.Errorf("%s and %s", ours, theirs)
	}
}
