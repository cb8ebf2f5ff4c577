package compare

import (
	"math"
	"testing"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
)

func near(got, want float64) bool {
	return math.Abs(got-want) < 1e-4*math.Abs(want)
}

// fromTable returns a sweep of two variants. Each cell has two rows, the baseline's and the
// variant's, and each row has a time for each round.
func fromTable(cells []results.Cell, rows [][]float64) simulation {
	turns := func(cell, variant, round int) []float64 { return []float64{rows[2*cell+variant][round]} }

	return simulation{cells: cells, variants: 2, rounds: len(rows[0]), turns: turns}
}

var fivePercentGate = Gate{Budget: new(0.05), Say: func(string) {}}

func TestAWorkedComparison(t *testing.T) {
	// The log ratios are 0.1, 0.2 and 0.3. So t is 3.464, with two degrees of freedom, for which
	// the 97.5% point is 4.3027.
	sweep := fromTable(oneCell, [][]float64{
		{10, 10, 10},
		{10 * math.Exp(0.1), 10 * math.Exp(0.2), 10 * math.Exp(0.3)},
	}).sweep()

	c := Summarise(sweep).Comparisons[0]
	figures := []struct {
		name      string
		got, want float64
	}{
		{"ratio", c.Ratio, 1.22140},
		{"lower bound", c.CI[0], 0.95274},
		{"upper bound", c.CI[1], 1.56583},
		{"p", c.P, 0.07418},
		{"ns added to a launch", *c.AddedNS, 2254.78},
	}

	for _, figure := range figures {
		if !near(figure.got, figure.want) {
			t.Errorf("%s: got %v, want %v", figure.name, figure.got, figure.want)
		}
	}

	if c.Significant {
		t.Error("it is called significant")
	}

	sweep.Manifest.Higher = true

	if asRate := Summarise(sweep).Comparisons[0]; !near(asRate.Ratio, 1/1.22140) {
		t.Errorf("as a rate: %v", asRate.Ratio)
	}
}

func TestThrottlingIsAShareAndNotAnOverhead(t *testing.T) {
	cells := []results.Cell{{Workload: "w", ComputePercent: 25}}
	summary := fromTable(cells, [][]float64{{10, 10}, {40, 40}}).summary()

	c := summary.Comparisons[0]
	if c.Verdict != results.Throttled || !near(*c.Share, 25) || c.AddedNS != nil {
		t.Errorf("got %+v", c)
	}

	if err := fivePercentGate.CheckSweep(summary); !failure.Is(err, failure.Undecided) {
		t.Errorf("the gate says %v", err)
	}
}

func TestALibraryThatInterceptsNothingInOneCellInvalidatesOnlyThatCell(t *testing.T) {
	cells := []results.Cell{{Workload: "on"}, {Workload: "off"}}
	sweep := fromTable(cells, [][]float64{{10, 10}, {10, 10}, {10, 10}, {10, 10}}).sweep()
	sweep.Manifest.Variants[1].Intercepts = new(true)

	for i, trial := range sweep.Trials {
		if trial.Variant == 1 {
			sweep.Trials[i].Result.Interposer.Intercepts = new(trial.Cell == 0)
		}
	}

	comparisons := Summarise(sweep).Comparisons
	on, off := comparisons[0], comparisons[1]

	if on.Verdict != results.NoDifference || off.Verdict != results.Void {
		t.Errorf("the verdicts are %q and %q", on.Verdict, off.Verdict)
	}
}

func TestTheCombinedOverheadIsSetAgainstItsParts(t *testing.T) {
	stormParams := map[string]any{"dim": 8, "graph": false}
	cells := []results.Cell{
		{Workload: stormWorkload, Params: stormParams},
		{Workload: allReduceWorkload, Params: map[string]any{"dim": 8}},
		{Workload: combinedWorkload, Params: stormParams},
	}

	for combined, wantExceeds := range map[float64]bool{144: false, 200: true} {
		interactions := fromTable(cells, [][]float64{
			{100, 100, 100},
			{133, 132, 134},
			{10, 10, 10},
			{11, 11, 11},
			{110, 110, 110},
			{combined, combined, combined},
		}).summary().Interactions

		if len(interactions) != 1 {
			t.Fatalf("got %+v", interactions)
		}

		got := interactions[0]
		if got.Exceeds != wantExceeds || !near(got.PartsMS, 34) || !near(got.CombinedMS, combined-110) {
			t.Errorf("got %+v", got)
		}
	}
}

func TestGate(t *testing.T) {
	under := results.Comparison{CI: [2]float64{0.9, 1.049}}
	across := results.Comparison{CI: [2]float64{1.04, 1.2}}
	over := results.Comparison{CI: [2]float64{1.051, 1.06}}
	invalid := results.Comparison{CI: under.CI, Verdict: results.Void}

	tests := []struct {
		name        string
		comparisons []results.Comparison
		missing     int
		wantStatus  int
	}{
		{"all under", []results.Comparison{under, under}, 0, 0},
		{"one across", []results.Comparison{under, across}, 0, failure.StatusUndecided},
		{"one over, among doubts", []results.Comparison{across, over}, 1, failure.StatusFailed},
		{"one missing", []results.Comparison{under}, 1, failure.StatusUndecided},
		{"one invalid", []results.Comparison{under, invalid}, 0, failure.StatusUndecided},
		{"none", nil, 0, failure.StatusUndecided},
	}

	for _, test := range tests {
		err := fivePercentGate.check(test.comparisons, test.missing)
		if failure.Status(err) != test.wantStatus {
			t.Errorf("%s: got %v, want status %d", test.name, err, test.wantStatus)
		}
	}
}

func TestCompareUsesRatiosWithinEachSweep(t *testing.T) {
	before := fromTable(oneCell, [][]float64{{10, 10, 10}, {11, 11.01, 10.99}}).summary()

	for change, wantVerdict := range map[float64]string{1: results.NoDifference, 1.2: results.Slower} {
		after := fromTable(oneCell, [][]float64{{30, 30, 30}, {33 * change, 33.03 * change, 32.97 * change}}).summary()
		after.Device.Name = "a GPU that is three times slower"

		changes := Compare(before, after)
		got := changes.Comparisons[0]

		if !near(got.Ratio, change) || got.Verdict != wantVerdict || len(changes.Warnings) != 1 {
			t.Errorf("got %+v", changes)
		}
	}
}
