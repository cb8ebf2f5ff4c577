package compare

import (
	"encoding/json"
	"fmt"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
)

func cellKey(cell results.Cell) string {
	key, _ := json.Marshal(cell) // cells come from JSON or go to it, so they encode
	return string(key)
}

func comparisonKey(c results.Comparison) string {
	return fmt.Sprintf("%s %q %q %q", cellKey(c.Cell), c.Case, c.Baseline, c.Interposer)
}

// Compare sets each comparison of a new sweep against the same one of an old sweep. It uses the
// ratios within each, never their times, so the two need not have met the same machine.
func Compare(before, after *results.Summary) *results.Changes {
	changes := &results.Changes{Schema: results.Schema, Old: before.Device, New: after.Device, Comparisons: []results.Change{}, Warnings: []string{}}
	old := map[string]results.Comparison{}
	for _, c := range before.Comparisons {
		old[comparisonKey(c)] = c
	}
	var estimates []stats.Estimate
	for _, c := range after.Comparisons {
		was, found := old[comparisonKey(c)]
		if !found {
			continue
		}
		change := results.Change{OldRatio: was.Ratio, NewRatio: c.Ratio, Comparison: results.Comparison{
			Cell: c.Cell, Case: c.Case, Baseline: c.Baseline, Interposer: c.Interposer, Model: c.Model,
		}}
		for _, side := range []results.Comparison{was, c} {
			if !isOverhead(side) {
				change.Verdict = side.Verdict
			}
		}
		estimates = append(estimates, stats.EstimateMean(logs(c.RoundRatios)).Minus(stats.EstimateMean(logs(was.RoundRatios))))
		changes.Comparisons = append(changes.Comparisons, change)
	}
	comparisons := make([]*results.Comparison, len(estimates))
	for i := range comparisons {
		comparisons[i] = &changes.Comparisons[i].Comparison
	}
	judge(comparisons, estimates)

	changes.Missing = len(before.Comparisons) - len(estimates)
	if unmatched := changes.Missing + len(after.Comparisons) - len(estimates); unmatched > 0 {
		changes.Warnings = append(changes.Warnings, fmt.Sprintf("%d comparisons are in only one of the sweeps; labels, parameters, limits and rank counts must match", unmatched))
	}
	if a, b := before.Device, after.Device; a != b {
		changes.Warnings = append(changes.Warnings, fmt.Sprintf("the hardware differs (%s, then %s), so a change may be the machine's", a, b))
	}
	if Missing(before)+Missing(after) > 0 {
		changes.Warnings = append(changes.Warnings, "a sweep has missing or failed trials")
	}
	changes.Missing += Missing(after)
	return changes
}
