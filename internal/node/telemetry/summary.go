package telemetry

import (
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
)

// maxSeriesPoints bounds the PCIe series in a result. Longer runs are averaged down to it.
const maxSeriesPoints = 200

// throttleReasons are those that skew a measurement. An idle GPU and the user's own clock settings
// lower the clock too, but do not.
var throttleReasons = []struct {
	mask uint64
	name string
}{
	{nvml.ClocksThrottleReasonSwPowerCap, "power cap"},
	{nvml.ClocksThrottleReasonHwSlowdown, "hardware slowdown"},
	{nvml.ClocksThrottleReasonSwThermalSlowdown | nvml.ClocksThrottleReasonHwThermalSlowdown, "temperature"},
	{nvml.ClocksThrottleReasonHwPowerBrakeSlowdown, "power brake"},
}

// Summary sums up one GPU's samples, or returns nil if there are none.
func (r *Recorder) Summary(uuid string) *results.Telemetry {
	if r == nil || len(r.samples[uuid]) == 0 {
		return nil
	}

	samples := r.samples[uuid]
	summary := &results.Telemetry{
		Samples:     len(samples),
		PCIeRX:      reading(samples, pcieRX),
		PCIeTX:      reading(samples, pcieTX),
		PCIeSeries:  pcieSeries(samples),
		Utilisation: reading(samples, utilisation),
		Memory:      reading(samples, memoryUsed),
		Clock:       reading(samples, smClock),
	}

	if masks := valuesOf(samples, throttleMask); len(masks) > 0 {
		percent, reasons := throttling(masks)
		summary.Throttled = &percent
		summary.ThrottleReasons = reasons
	}

	return summary
}

// throttling returns the percentage of samples in which the GPU was throttled, and every reason seen.
func throttling(masks []float64) (percent float64, reasons []string) {
	var skewing, seen uint64
	for _, reason := range throttleReasons {
		skewing |= reason.mask
	}

	throttled := 0

	for _, mask := range masks {
		seen |= uint64(mask)

		if uint64(mask)&skewing != 0 {
			throttled++
		}
	}

	for _, reason := range throttleReasons {
		if seen&reason.mask != 0 {
			reasons = append(reasons, reason.name)
		}
	}

	return 100 * float64(throttled) / float64(len(masks)), reasons
}

// pcieSeries returns the traffic over time, from the first sample on.
func pcieSeries(samples []sample) []results.PCIePoint {
	var series []results.PCIePoint

	samplesPerPoint := (len(samples) + maxSeriesPoints - 1) / maxSeriesPoints

	for group := range slices.Chunk(samples, samplesPerPoint) {
		received := reading(group, pcieRX)
		sent := reading(group, pcieTX)

		if received != nil && sent != nil {
			seconds := group[0].began.Sub(samples[0].began).Seconds()
			series = append(series, results.PCIePoint{Seconds: seconds, RX: received.Mean, TX: sent.Mean})
		}
	}

	return series
}

// reading returns the mean and peak of a quantity, or nil if no sample has it.
func reading(samples []sample, q quantity) *results.Reading {
	values := valuesOf(samples, q)
	if len(values) == 0 {
		return nil
	}

	return &results.Reading{Mean: stats.Mean(values), Peak: slices.Max(values)}
}

func valuesOf(samples []sample, q quantity) []float64 {
	var values []float64

	for _, s := range samples {
		if value, wasRead := s.values[q]; wasRead {
			values = append(values, value)
		}
	}

	return values
}
