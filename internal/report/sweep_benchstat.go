package report

import (
	"fmt"
	"io"
	"strings"
	"unicode"

	"golang.org/x/perf/benchfmt"

	"github.com/gorun/gorun/internal/measure/results"
)

const (
	// metricUnit is the unit of a sweep whose values a program printed. Other sweeps are in milliseconds.
	metricUnit       = "metric"
	nanosecondsPerMS = 1e6
)

// writeBenchstat writes Go's benchmark format, with a line for each round, for `benchstat -col /interposer`.
func writeBenchstat(w io.Writer, s *results.Summary, higherIsBetter bool) error {
	writer := benchfmt.NewWriter(w)

	unit, scale := "ns/op", nanosecondsPerMS
	if s.Unit == metricUnit {
		unit, scale = metricUnit, 1
		if err := writer.Write(metricDirection(higherIsBetter)); err != nil {
			return err
		}
	}

	namer := summaryNamer(s)
	device := benchfmt.Config{Key: "device", Value: []byte(printable(s.Device.String())), File: true}
	for _, row := range s.Rows {
		name := benchmarkName(row, variantLabel(s, row.Variant), namer)
		for _, value := range row.RoundValues {
			result := &benchfmt.Result{
				Config: []benchfmt.Config{device},
				Name:   benchfmt.Name(name),
				Iters:  1,
				Values: []benchfmt.Value{{Value: value * scale, Unit: unit}},
			}
			if err := writer.Write(result); err != nil {
				return err
			}
		}
	}
	return nil
}

// metricDirection tells benchstat whether a higher or a lower metric is better.
func metricDirection(higherIsBetter bool) *benchfmt.UnitMetadata {
	better := "lower"
	if higherIsBetter {
		better = "higher"
	}
	return &benchfmt.UnitMetadata{
		UnitMetadataKey: benchfmt.UnitMetadataKey{Unit: metricUnit, Key: "better"},
		OrigUnit:        metricUnit,
		Value:           better,
	}
}

func benchmarkName(row results.Row, interposer string, namer cellNamer) string {
	settings := namer.varying(row.Cell)
	if row.MemoryBytes != 0 {
		settings["gpu-memory"] = fmt.Sprint(row.MemoryBytes)
	}
	if row.ComputePercent != 0 {
		settings["gpu-compute"] = fmt.Sprint(row.ComputePercent)
	}
	if words := row.Words(); len(words) > 0 {
		settings["sharing"] = strings.Join(words, "+")
	}

	name := "Gorun" + namePart("workload", row.Workload) + namePart("case", row.Case)
	for _, key := range sortedKeys(settings) {
		name += namePart(key, settings[key])
	}

	// The rank count comes last, because benchstat would read the end of a label like "hami-2" as GOMAXPROCS.
	return name + namePart("interposer", interposer) + namePart("nproc", fmt.Sprint(row.Ranks))
}

// namePart returns "/key=value", with an underscore for any character that would end the key or the value.
func namePart(key, value string) string {
	replace := func(r rune) rune {
		if unicode.IsSpace(r) || unicode.IsControl(r) || r == '/' || r == '=' {
			return '_'
		}
		return r
	}
	return "/" + strings.Map(replace, key) + "=" + strings.Map(replace, value)
}
