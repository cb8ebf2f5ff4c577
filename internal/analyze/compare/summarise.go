// Package compare turns a sweep's trials into comparisons, and comparisons into a gate's verdict.
//
// Each round gives one ratio for each variant. Its turns are paired with the baseline's, and the
// middle half of their log ratios is averaged, so that a disturbed turn does not count. The rounds'
// log ratios then give a t interval, and Holm's method allows for the number of comparisons. Steps
// never count as independent, because one process differs from the next by more than its own steps do.
package compare

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats/inference"
	"github.com/gorun/gorun/units"
)

// pairedRow is a row of the summary, with the rounds behind its comparison.
type pairedRow struct {
	results.Row
	paired pairedRounds
}

// Summarise analyses a sweep's saved trials, which need not be all of those planned.
func Summarise(sweep *archive.Sweep) *results.Summary {
	manifest := sweep.Manifest
	summary := &results.Summary{
		Schema:      results.Schema,
		Gorun:       manifest.Gorun,
		Device:      deviceOf(sweep),
		Unit:        manifest.Unit,
		Nodes:       manifest.Nodes,
		Rounds:      manifest.Rounds,
		Trials:      len(sweep.Trials),
		Planned:     manifest.Rounds * len(manifest.Cells) * len(manifest.Variants),
		Variants:    manifest.Variants,
		Rows:        []results.Row{},
		Comparisons: []results.Comparison{},
		Failures:    []results.Failure{},
	}

	var rows []pairedRow

	for cellIndex, variants := range groupTrials(sweep) {
		rows = append(rows, rowsOfCell(manifest, cellIndex, variants)...)

		for _, variant := range variants {
			if failed, hasFailed := variant.failure(manifest.Cells[cellIndex]); hasFailed {
				summary.Failures = append(summary.Failures, failed)
			}
		}
	}

	judgeRows(rows)

	for _, row := range rows {
		summary.Rows = append(summary.Rows, row.Row)

		if row.Comparison != nil {
			summary.Comparisons = append(summary.Comparisons, *row.Comparison)
		}
	}

	summary.Interactions = findInteractions(rows)
	summary.Warnings = collectWarnings(sweep, summary)

	return summary
}

// deviceOf returns the device that was planned, unless a program loaded the driver of another.
func deviceOf(sweep *archive.Sweep) results.Device {
	for _, t := range sweep.Trials {
		if loadedDriver(t) && t.Driver != sweep.Manifest.Device.Kind {
			return t.Result.Device
		}
	}

	return sweep.Manifest.Device
}

// rowsOfCell returns a row for each variant in each of a cell's cases.
func rowsOfCell(manifest results.Manifest, cellIndex int, variants []series) []pairedRow {
	baseline := variants[0]

	var rows []pairedRow

	for _, c := range casesOf(variants) {
		for variantIndex, variant := range variants {
			row := results.Row{
				Cell:        manifest.Cells[cellIndex],
				Case:        c.Name,
				Interposer:  variant.interposer.Label,
				Skipped:     c.Skipped,
				RoundValues: variant.roundValues(c.Name),
				CellIndex:   cellIndex,
				Variant:     variantIndex,
			}

			if len(row.RoundValues) > 0 {
				row.Value = geometricMean(row.RoundValues)
			}

			paired := pairRounds(baseline, variant, c.Name, manifest.Higher)
			if variantIndex > 0 && len(paired.logRatios) >= minRounds {
				row.Comparison = newComparison(row, baseline, variant, paired)
			}

			rows = append(rows, pairedRow{Row: row, paired: paired})
		}
	}

	return rows
}

// judgeRows gives all of the rows' comparisons their verdicts, as one family.
func judgeRows(rows []pairedRow) {
	var family []estimated

	for _, row := range rows {
		if row.Comparison != nil {
			logRatio := inference.EstimateMean(row.paired.logRatios)
			family = append(family, estimated{comparison: row.Comparison, logRatio: logRatio})
		}
	}

	judge(family)
}

// collectWarnings returns the sweep's own warnings, its trials', and those about what is missing.
func collectWarnings(sweep *archive.Sweep, summary *results.Summary) []string {
	warnings := append([]string{}, sweep.Manifest.Warnings...)

	trialsWith := map[string]int{}

	for _, t := range sweep.Trials {
		for _, warning := range t.Result.Warnings {
			trialsWith[warning]++
		}
	}

	for _, warning := range slices.Sorted(maps.Keys(trialsWith)) {
		if !slices.Contains(sweep.Manifest.Warnings, warning) {
			warnings = append(warnings, fmt.Sprintf("in %s, %s", units.Count(trialsWith[warning], "trial"), warning))
		}
	}

	for _, damaged := range sweep.Damaged {
		warnings = append(warnings, "left out "+damaged)
	}

	if summary.Trials < summary.Planned {
		warnings = append(warnings, fmt.Sprintf("only %d of %d trials are done; continue with `gorun sweep --resume`",
			summary.Trials, summary.Planned))
	}

	return warnings
}

// MissingTrials counts the planned trials that gave no figure: those that failed, and those not yet run.
func MissingTrials(summary *results.Summary) int {
	missing := max(0, summary.Planned-summary.Trials)
	for _, failed := range summary.Failures {
		missing += failed.Trials
	}

	return missing
}
