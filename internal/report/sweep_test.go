package report

import (
	"testing"

	"github.com/gorun/gorun/internal/measure/results"
)

func TestAVerdictLeavesOutASensitivityThatMeansNothing(t *testing.T) {
	for visible, want := range map[float64]string{
		0.181:  "no difference (could see 18.1%)",
		317726: "no difference (too noisy to tell; add rounds)",
	} {
		if got := comparisonVerdict(results.Comparison{Verdict: results.NoDifference, Visible: visible}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
