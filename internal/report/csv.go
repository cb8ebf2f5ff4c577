package report

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"

	"github.com/gorun/gorun/internal/measure/results"
)

// asText keeps a spreadsheet from taking a cell for a formula.
func asText(cell string) string {
	if start := strings.TrimLeft(cell, " "); start != "" && strings.ContainsAny(start[:1], "=+-@\t\r\n") {
		return "'" + cell
	}
	return cell
}

func number(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

// optional writes nothing for a figure that there is not.
func optional(value *float64) string {
	if value == nil {
		return ""
	}
	return number(*value)
}

func nonZero(value float64) string {
	if value == 0 {
		return ""
	}
	return number(value)
}

func writeCSV(w io.Writer, s *results.Summary) error {
	records := [][]string{{
		"device", "workload", "case", "nproc", "params", "env", "gpu_memory_bytes", "gpu_compute_percent", "baseline", "interposer",
		"rounds", "unit", "value", "ratio", "ci_low", "ci_high", "significant", "verdict", "smallest_visible", "added_ns_per_launch", "share_achieved_pct",
	}}
	for _, row := range s.Rows {
		record := []string{
			asText(s.Device.Kind + ": " + s.Device.Name), asText(row.Workload), asText(row.Case), strconv.Itoa(row.Ranks), asText(pairs(row.Params)), asText(pairs(row.Env)),
			nonZero(float64(row.MemoryBytes)), nonZero(float64(row.ComputePercent)), asText(variantLabel(s, 0)), asText(variantLabel(s, row.Variant)),
			strconv.Itoa(len(row.RoundValues)), asText(s.Unit), nonZero(row.Value),
		}
		if c := row.Comparison; c != nil {
			record = append(record, number(c.Ratio), number(c.CI[0]), number(c.CI[1]), strconv.FormatBool(c.Significant), c.Verdict,
				number(c.Visible), optional(c.AddedNS), optional(c.Share))
		}
		records = append(records, append(record, make([]string, len(records[0])-len(record))...))
	}
	return csv.NewWriter(w).WriteAll(records)
}
