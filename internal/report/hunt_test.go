package report

import (
	"testing"

	"github.com/gorun/gorun/internal/measure/results"
)

func TestConditionsInWords(t *testing.T) {
	for want, c := range map[string]results.Condition{
		"n is 8":                {AtLeast: "8", AtMost: "8"},
		"n ≥ 2 and ≤ 8":         {AtLeast: "2", AtMost: "8"},
		"n is a or b (3× at a)": {OneOf: []string{"a", "b"}, Samples: []results.Sample{{Value: "a", Ratio: 3}}},
	} {
		if c.Name = "n"; conditionText(c) != want {
			t.Errorf("%q, want %q", conditionText(c), want)
		}
	}
}
