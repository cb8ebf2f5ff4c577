package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/perf/benchfmt"

	"github.com/gorun/gorun/internal/measure/results"
)

// namePart keeps text within one part of a benchmark's name.
func namePart(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.IsControl(r) || r == '/' || r == '=' {
			return '_'
		}
		return r
	}, text)
}

// writeBenchstat writes a line for each round, for `benchstat -col /interposer`.
func writeBenchstat(w io.Writer, s *results.Summary, higherIsBetter bool) error {
	writer := benchfmt.NewWriter(w)
	unit, scale := "ns/op", 1e6
	if s.Unit == "metric" {
		unit, scale = "metric", 1
		better := map[bool]string{true: "higher", false: "lower"}[higherIsBetter]
		if err := writer.Write(&benchfmt.UnitMetadata{UnitMetadataKey: benchfmt.UnitMetadataKey{Unit: unit, Key: "better"}, OrigUnit: unit, Value: better}); err != nil {
			return err
		}
	}
	namer := newCellNamer(cellsOf(s))
	for _, row := range s.Rows {
		name := fmt.Sprintf("Gorun/workload=%s/case=%s", namePart(row.Workload), namePart(row.Case))
		settings := settingsOf(row.Cell)
		for key, limit := range map[string]int64{"gpu-memory": row.MemoryBytes, "gpu-compute": int64(row.ComputePercent)} {
			if limit != 0 {
				settings[key] = fmt.Sprint(limit)
			}
		}
		for _, key := range slices.Sorted(maps.Keys(settings)) {
			if _, isShared := namer.shared[key]; !isShared {
				name += "/" + namePart(key) + "=" + namePart(settings[key])
			}
		}
		// The rank count comes last, because a name that ended like "hami-2" would be read as GOMAXPROCS.
		name += fmt.Sprintf("/interposer=%s/nproc=%d", namePart(variantLabel(s, row.Variant)), row.Ranks)
		for _, value := range row.RoundValues {
			result := &benchfmt.Result{
				Config: []benchfmt.Config{{Key: "device", Value: []byte(plain(s.Device.String())), File: true}},
				Name:   benchfmt.Name(name), Iters: 1, Values: []benchfmt.Value{{Value: value * scale, Unit: unit}},
			}
			if err := writer.Write(result); err != nil {
				return err
			}
		}
	}
	return nil
}
