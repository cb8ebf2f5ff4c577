package report

import (
	"testing"

	"github.com/gorun/gorun/internal/measure/results"
)

func TestConditionText(t *testing.T) {
	samples := []results.Sample{{Value: "a", Ratio: 3}}
	tests := []struct {
		condition results.Condition
		want      string
	}{
		{results.Condition{Name: "n", AtLeast: "8", AtMost: "8"}, "n is 8"},
		{results.Condition{Name: "n", AtLeast: "2", AtMost: "8"}, "n ≥ 2 and ≤ 8"},
		{results.Condition{Name: "n", OneOf: []string{"a", "b"}, Samples: samples}, "n is a or b (3× at a)"},
	}
	for _, test := range tests {
		if got := conditionText(test.condition); got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
