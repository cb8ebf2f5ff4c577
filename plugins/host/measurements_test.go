package host

import (
	"math"
	"strings"
	"testing"

	"github.com/gorun/gorun/plugins/pluginpb"
)

func TestMetricsThatAreNoFiguresAreRefused(t *testing.T) {
	for want, values := range map[string][]float64{"is NaN": {math.NaN()}, "is +Inf": {math.Inf(1)}, "2 values and the steps are 1": {1, 2}} {
		err := CheckRun(&pluginpb.RunResponse{StepNs: []int64{1}, Metrics: []*pluginpb.Metric{{Name: "loss", Values: values}}}, 1)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %q", err, want)
		}
	}
}
