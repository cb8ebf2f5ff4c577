package compare

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
)

// onlyCombinedHas lists the parameters that each of its parts lacks.
var onlyCombinedHas = map[string][]string{"kernel-storm": {"overlap"}, "allreduce": {"overlap", "graph"}}

// interactions asks, wherever all three workloads ran alike, whether an interposer adds more to the
// combined step than to its parts. HAMi's users found that it did.
func interactions(rows []results.Row, pairings []pairing) []results.Interaction {
	key := func(row results.Row, workload, name string) string {
		cell := row.Cell
		cell.Workload, cell.Params = workload, maps.Clone(cell.Params)
		for _, param := range onlyCombinedHas[workload] {
			delete(cell.Params, param)
		}
		return fmt.Sprint(cellKey(cell), name, row.Variant)
	}
	indexOf := map[string]int{}
	for i, row := range rows {
		indexOf[key(row, row.Workload, row.Case)] = i
	}
	found := []results.Interaction{}
	var ps []float64
	for i, row := range rows {
		if row.Workload != "combined" || row.Comparison == nil || !isOverhead(*row.Comparison) {
			continue
		}
		storm, hasStorm := indexOf[key(row, "kernel-storm", "balanced")]
		reduce, hasReduce := indexOf[key(row, "allreduce", "allreduce")]
		var whole, parts, excess []float64
		for _, round := range slices.Sorted(maps.Keys(pairings[i].added)) {
			toStorm, ranStorm := pairings[storm].added[round]
			toReduce, ranReduce := pairings[reduce].added[round]
			if hasStorm && hasReduce && ranStorm && (ranReduce || rows[reduce].Skipped != "") {
				added := pairings[i].added[round]
				whole, parts, excess = append(whole, added), append(parts, toStorm+toReduce), append(excess, added-toStorm-toReduce)
			}
		}
		if len(excess) >= 2 {
			estimate := stats.EstimateMean(excess)
			ps = append(ps, estimate.P())
			found = append(found, results.Interaction{
				Cell: row.Cell, Interposer: row.Interposer, CombinedMS: stats.Mean(whole), PartsMS: stats.Mean(parts), ExcessCI: estimate.Interval(),
			})
		}
	}
	for i, p := range stats.Holm(ps) {
		found[i].Exceeds = p < stats.Alpha && found[i].ExcessCI[0] > 0
	}
	return found
}
