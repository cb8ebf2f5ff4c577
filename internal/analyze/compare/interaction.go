package compare

import (
	"fmt"
	"maps"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/internal/measure/stats/inference"
)

// A step of the combined workload is a step of each of the other two.
const (
	combinedWorkload  = "combined"
	stormWorkload     = "kernel-storm"
	stormCase         = "balanced"
	allReduceWorkload = "allreduce"
	allReduceCase     = "allreduce"
)

// paramsLackedBy lists, for each part, the parameters of combined that it does not have.
var paramsLackedBy = map[string][]string{
	stormWorkload:     {"overlap"},
	allReduceWorkload: {"overlap", "graph"},
}

// findInteractions asks, wherever all three workloads ran with the same settings, whether an
// interposer adds more to the combined step than to its two parts together. HAMi's users found that it did.
func findInteractions(rows []pairedRow) []results.Interaction {
	byKey := map[string]pairedRow{}
	for _, row := range rows {
		byKey[partKey(row, row.Workload, row.Case)] = row
	}

	interactions := []results.Interaction{}

	var pValues []float64

	for _, row := range rows {
		if row.Workload != combinedWorkload || row.Comparison == nil || !isOverhead(*row.Comparison) {
			continue
		}

		storm := byKey[partKey(row, stormWorkload, stormCase)]
		allReduce := byKey[partKey(row, allReduceWorkload, allReduceCase)]

		whole, parts := addedInEachRound(row, storm, allReduce)
		if len(whole) < minRounds {
			continue
		}

		excess := estimateExcess(whole, parts)
		pValues = append(pValues, excess.P())
		interactions = append(interactions, results.Interaction{
			Cell:       row.Cell,
			Interposer: row.Interposer,
			CombinedMS: stats.Mean(whole),
			PartsMS:    stats.Mean(parts),
			ExcessCI:   excess.Interval(),
		})
	}

	for i, adjusted := range inference.Holm(pValues) {
		interactions[i].Exceeds = adjusted < inference.Alpha && interactions[i].ExcessCI[0] > 0
	}

	return interactions
}

// partKey identifies the row that has the same variant and settings as row, in another workload and case.
func partKey(row pairedRow, workload, caseName string) string {
	cell := row.Cell
	cell.Workload = workload
	cell.Params = maps.Clone(cell.Params)

	for _, param := range paramsLackedBy[workload] {
		delete(cell.Params, param)
	}

	return fmt.Sprintf("%s %q %d", cellKey(cell), caseName, row.Variant)
}

// addedInEachRound returns the time added to the combined step, and to its parts together, in the
// rounds that all three completed. A part that was not swept is a zero row, and has no rounds.
func addedInEachRound(combined, storm, allReduce pairedRow) (whole, parts []float64) {
	for _, round := range combined.paired.rounds() {
		toStorm, stormRan := storm.paired.added[round]
		toAllReduce, allReduceRan := allReduce.paired.added[round]

		// With one rank the all-reduce is skipped, and adds nothing.
		if stormRan && (allReduceRan || allReduce.Skipped != "") {
			whole = append(whole, combined.paired.added[round])
			parts = append(parts, toStorm+toAllReduce)
		}
	}

	return whole, parts
}

func estimateExcess(whole, parts []float64) inference.Estimate {
	excess := make([]float64, len(whole))
	for i := range excess {
		excess[i] = whole[i] - parts[i]
	}

	return inference.EstimateMean(excess)
}
