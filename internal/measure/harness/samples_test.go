package harness

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gorun/gorun/plugins/pluginpb"
)

func TestAPhaseOfOneBatchIsZeroInTheOthers(t *testing.T) {
	checkpoint := &pluginpb.Phase{Name: "checkpoint", StepNs: []int64{7}}

	var s samples
	for _, phases := range [][]*pluginpb.Phase{nil, {checkpoint}, nil} {
		if err := s.add(&pluginpb.RunResponse{StepNs: []int64{9}, Phases: phases}); err != nil {
			t.Fatal(err)
		}
	}

	if got := s.PhaseNS["checkpoint"]; !slices.Equal(got, []int64{0, 7, 0}) {
		t.Errorf("got %v, want [0 7 0]", got)
	}
}

func TestNamesAreLimitedAcrossBatches(t *testing.T) {
	var s samples
	addCounter := func(i int) error {
		return s.add(&pluginpb.RunResponse{StepNs: []int64{1}, Counters: map[string]int64{fmt.Sprint(i): 1}})
	}

	for i := range maxNames {
		if err := addCounter(i); err != nil {
			t.Fatalf("counter %d: %v", i, err)
		}
	}
	if addCounter(maxNames) == nil {
		t.Error("a counter over the limit was accepted")
	}
}
