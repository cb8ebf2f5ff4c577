package host

import (
	"math"
	"strings"
	"testing"

	"github.com/gorun/gorun/plugins/pluginpb"
)

func TestCheckRunRefusesInvalidMetrics(t *testing.T) {
	tests := []struct {
		values []float64
		want   string
	}{
		{[]float64{math.NaN()}, "is NaN"},
		{[]float64{math.Inf(1)}, "is +Inf"},
		{[]float64{1, 2}, "2 values and the steps are 1"},
	}

	for _, test := range tests {
		response := &pluginpb.RunResponse{
			StepNs:  []int64{1},
			Metrics: []*pluginpb.Metric{{Name: "loss", Values: test.values}},
		}

		err := CheckRun(response, 1)
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("values %v: got %v, want %q", test.values, err, test.want)
		}
	}
}

func TestCheckRunAcceptsNoTimesForNoSteps(t *testing.T) {
	if err := CheckRun(&pluginpb.RunResponse{}, 0); err != nil {
		t.Error(err)
	}
}
