package report

import (
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/internal/measure/results"
)

// formulaStarters are the characters that make a spreadsheet evaluate a cell.
const formulaStarters = "=+-@\t\r\n"

var csvHeader = []string{
	"device", "workload", "case", "nproc", "params", "env", "gpu_memory_bytes", "gpu_compute_percent",
	"baseline", "interposer", "rounds", "unit", "value",
	// The rest are empty in a row without a comparison.
	"ratio", "ci_low", "ci_high", "significant", "verdict",
	"smallest_visible", "added_ns_per_launch", "share_achieved_pct",
}

// sharingHeader comes last, so that the older columns keep their places.
var sharingHeader = []string{"gpu_priority", "gpu_burst", "gpu_swap"}

func writeCSV(w io.Writer, s *results.Summary) error {
	records := [][]string{slices.Concat(csvHeader, sharingHeader)}
	for _, row := range s.Rows {
		record := make([]string, len(csvHeader))
		copy(record, append(rowFields(s, row), comparisonFields(row.Comparison)...))
		sharing := []string{escapeFormula(row.Priority), strconv.FormatBool(row.Burst), strconv.FormatBool(row.Swap)}
		records = append(records, append(record, sharing...))
	}
	return csv.NewWriter(w).WriteAll(records)
}

func rowFields(s *results.Summary, row results.Row) []string {
	return []string{
		escapeFormula(s.Device.Kind + ": " + s.Device.Name),
		escapeFormula(row.Workload),
		escapeFormula(row.Case),
		strconv.Itoa(row.Ranks),
		escapeFormula(formatPairs(row.Params)),
		escapeFormula(formatPairs(row.Env)),
		emptyIfZero(float64(row.MemoryBytes)),
		emptyIfZero(float64(row.ComputePercent)),
		escapeFormula(variantLabel(s, baseline)),
		escapeFormula(variantLabel(s, row.Variant)),
		strconv.Itoa(len(row.RoundValues)),
		escapeFormula(s.Unit),
		emptyIfZero(row.Value),
	}
}

func comparisonFields(c *results.Comparison) []string {
	if c == nil {
		return nil
	}
	return []string{
		formatNumber(c.Ratio),
		formatNumber(c.CI[0]),
		formatNumber(c.CI[1]),
		strconv.FormatBool(c.Significant),
		c.Verdict,
		formatNumber(c.Visible),
		emptyIfNil(c.AddedNS),
		emptyIfNil(c.Share),
	}
}

// escapeFormula stops a spreadsheet from evaluating a cell of text.
func escapeFormula(cell string) string {
	trimmed := strings.TrimLeft(cell, " ")
	if strings.IndexAny(trimmed, formulaStarters) == 0 {
		return "'" + cell
	}
	return cell
}

func emptyIfNil(value *float64) string {
	if value == nil {
		return ""
	}
	return formatNumber(*value)
}

func emptyIfZero(value float64) string {
	if value == 0 {
		return ""
	}
	return formatNumber(value)
}
