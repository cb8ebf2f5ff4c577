package compare

import (
	"encoding/json"
	"fmt"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats/inference"
)

// Compare sets each comparison of a new sweep against the same one of an old sweep. It uses the
// ratios within each sweep, never their times, so the two need not come from the same machine.
func Compare(before, after *results.Summary) *results.Changes {
	changes := &results.Changes{
		Schema:      results.Schema,
		Old:         before.Device,
		New:         after.Device,
		Comparisons: []results.Change{},
	}

	oldByKey := map[string]results.Comparison{}
	for _, old := range before.Comparisons {
		oldByKey[comparisonKey(old)] = old
	}

	var family []estimated

	for _, current := range after.Comparisons {
		if old, found := oldByKey[comparisonKey(current)]; found {
			changes.Comparisons = append(changes.Comparisons, newChange(old, current))
			family = append(family, estimated{logRatio: logRatioOf(current).Minus(logRatioOf(old))})
		}
	}

	// The changes have their final addresses only now.
	for i := range family {
		family[i].comparison = &changes.Comparisons[i].Comparison
	}

	judge(family)

	matched := len(changes.Comparisons)
	changes.Missing = len(before.Comparisons) - matched + MissingTrials(after)
	changes.Warnings = changeWarnings(before, after, matched)

	return changes
}

// newChange returns a change that awaits [judge]. It is invalid or throttled if either side is.
func newChange(old, current results.Comparison) results.Change {
	change := results.Change{
		OldRatio: old.Ratio,
		NewRatio: current.Ratio,
		Comparison: results.Comparison{
			Cell:        current.Cell,
			Case:        current.Case,
			Baseline:    current.Baseline,
			Interposer:  current.Interposer,
			Model:       current.Model,
			WithoutCUDA: old.WithoutCUDA || current.WithoutCUDA,
		},
	}

	for _, side := range []results.Comparison{old, current} {
		if !isOverhead(side) {
			change.Verdict = side.Verdict
			change.InvalidReason = side.InvalidReason
		}
	}

	return change
}

func logRatioOf(c results.Comparison) inference.Estimate {
	return inference.EstimateMean(logarithms(c.RoundRatios))
}

func changeWarnings(before, after *results.Summary, matched int) []string {
	warnings := []string{}

	if unmatched := len(before.Comparisons) + len(after.Comparisons) - 2*matched; unmatched > 0 {
		warnings = append(warnings, fmt.Sprintf("%d comparisons are in only one of the sweeps; "+
			"labels, parameters, limits and rank counts must match", unmatched))
	}

	if before.Device != after.Device {
		warnings = append(warnings, fmt.Sprintf("the hardware differs (%s, then %s), so a change may be the machine's",
			before.Device, after.Device))
	}

	if MissingTrials(before)+MissingTrials(after) > 0 {
		warnings = append(warnings, "a sweep has missing or failed trials")
	}

	return warnings
}

// comparisonKey is equal for comparisons of the same thing.
func comparisonKey(c results.Comparison) string {
	return fmt.Sprintf("%s %q %q %q", cellKey(c.Cell), c.Case, c.Baseline, c.Interposer)
}

func cellKey(cell results.Cell) string {
	key, _ := json.Marshal(cell) // cells are read from JSON, so they always encode

	return string(key)
}
