package main

// This file judges predictions against published runs.

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/analyze/predict"
)

// showFunc is [show], or a test's.
type showFunc func(name, format string, args ...any)

// predictedRow holds tokens a second for each GPU.
type predictedRow struct {
	gpus                                int
	published, predicted, ifNetworkFree float64
}

func percentOff(got, want float64) float64 { return 100 * (got/want - 1) }

// ratioErrors returns, in percent, how far the ratio to another row is from the published one.
func (r predictedRow) ratioErrors(base predictedRow) (predicted, ifNetworkFree float64) {
	published := r.published / base.published

	return percentOff(r.predicted/base.predicted, published), percentOff(r.ifNetworkFree/base.ifNetworkFree, published)
}

// judgeAlone shows the targets that need no other row.
func (r trainingRow) judgeAlone(show showFunc, row predictedRow, result predict.Result) {
	const titanReservedGiB = 67.0 // at 128 GPUs

	switch {
	case r.name == titan.name:
		off := percentOff(float64(result.PeakReservedBytes)/gibibyte, titanReservedGiB)
		show("  reserved memory", "published %.1f GiB; error %+.1f%% %s", titanReservedGiB, off,
			target("within 5%", math.Abs(off) <= 5))
	case r.name == fms.name && strings.Contains(result.Device.Name, "H100"):
		off := percentOff(row.predicted, row.published)
		show("  speed", "error %+.1f%% %s", off, target("within 10%", math.Abs(off) <= 10))
	case r.name == fms.name:
		show("  speed", "not judged: that needs an H100")
	}
}

// predictedRows holds each series' rows that gave a prediction. A ratio is to the first of them.
type predictedRows map[string][]predictedRow

func (p predictedRows) add(show showFunc, series string, row predictedRow) {
	p[series] = append(p[series], row)

	if base := p[series][0]; len(p[series]) > 1 {
		predicted, ifNetworkFree := row.ratioErrors(base)
		show(fmt.Sprint("  ratio to ", base.gpus, " GPUs"), "published %.3f; error %+.1f%%, or %+.1f%% if "+
			"communication were free", row.published/base.published, predicted, ifNetworkFree)
	}
}

// judgeRatios shows the mean size of the ratios' errors: in each series, and over the series.
func (p predictedRows) judgeRatios(show showFunc) {
	const minSeries = 4

	// The other series' ratios are nearly right with no model at all.
	needAModel := []string{mpt1B.name, mpt7B.name, playbook.name}

	count := 0
	total := 0.0

	for _, series := range slices.Sorted(maps.Keys(p)) {
		if len(p[series]) < 2 {
			continue
		}

		predicted, ifNetworkFree := meanRatioErrors(p[series])
		count++
		total += predicted

		halved := ""
		if slices.Contains(needAModel, series) {
			halved = " " + target("half of that", predicted <= ifNetworkFree/2)
		}

		show(series+", mean error of its ratios", "%.1f%%, or %.1f%% if communication were free%s",
			predicted, ifNetworkFree, halved)
	}

	mean := total / float64(count)
	show("mean error of the ratios", "%.1f%% over %d series %s", mean, count,
		target("within 5%, over 4 or more", mean <= 5 && count >= minSeries))
}

func meanRatioErrors(rows []predictedRow) (predicted, ifNetworkFree float64) {
	ratios := float64(len(rows) - 1)

	for _, row := range rows[1:] {
		modelled, free := row.ratioErrors(rows[0])
		predicted += math.Abs(modelled) / ratios
		ifNetworkFree += math.Abs(free) / ratios
	}
	return predicted, ifNetworkFree
}
