package results

import "slices"

// Telemetry is what NVML reported for a whole GPU, other tenants included, while a case was measured. A case's
// telemetry covers all of the job's GPUs; see [CombineTelemetry].
type Telemetry struct {
	Samples     int      `json:"samples"`
	PCIeRX      *Reading `json:"pcie_rx_bytes_per_s,omitempty"` // into the GPU
	PCIeTX      *Reading `json:"pcie_tx_bytes_per_s,omitempty"` // out of it
	Utilisation *Reading `json:"utilization_pct,omitempty"`
	Memory      *Reading `json:"memory_used_bytes,omitempty"`
	Clock       *Reading `json:"sm_clock_mhz,omitempty"`
	// Throttled is the percentage of samples in which the clock was throttled, for ThrottleReasons.
	Throttled       *float64    `json:"throttled_pct,omitempty"`
	ThrottleReasons []string    `json:"throttle_reasons,omitempty"`
	PCIeSeries      []PCIePoint `json:"pcie_series,omitempty"`
}

// Reading summarises the samples of one quantity.
type Reading struct {
	Mean float64 `json:"mean"`
	Peak float64 `json:"peak"`
}

// PCIePoint is the PCIe traffic at one moment, in bytes per second.
type PCIePoint struct {
	Seconds float64 `json:"s"`
	RX      float64 `json:"rx"`
	TX      float64 `json:"tx"`
}

// CombineTelemetry merges the telemetry of several GPUs, or returns nil for none. Traffic and memory are summed,
// utilisation and clock are averaged, and throttling is that of the worst GPU. A combined peak is made from the GPUs'
// own peaks, which need not have come at the same moment.
func CombineTelemetry(gpus []*Telemetry) *Telemetry {
	if len(gpus) == 0 {
		return nil
	}

	average := 1 / float64(len(gpus))
	combined := &Telemetry{
		PCIeRX:      weightedSum(gpus, 1, func(t *Telemetry) *Reading { return t.PCIeRX }),
		PCIeTX:      weightedSum(gpus, 1, func(t *Telemetry) *Reading { return t.PCIeTX }),
		Memory:      weightedSum(gpus, 1, func(t *Telemetry) *Reading { return t.Memory }),
		Utilisation: weightedSum(gpus, average, func(t *Telemetry) *Reading { return t.Utilisation }),
		Clock:       weightedSum(gpus, average, func(t *Telemetry) *Reading { return t.Clock }),
		PCIeSeries:  sumPCIeSeries(gpus),
	}

	for _, gpu := range gpus {
		combined.Samples += gpu.Samples
		combined.ThrottleReasons = append(combined.ThrottleReasons, gpu.ThrottleReasons...)
		if gpu.Throttled == nil {
			continue
		}
		if combined.Throttled == nil || *gpu.Throttled > *combined.Throttled {
			combined.Throttled = gpu.Throttled
		}
	}

	slices.Sort(combined.ThrottleReasons)
	combined.ThrottleReasons = slices.Compact(combined.ThrottleReasons)
	return combined
}

// weightedSum adds up one reading over the GPUs. It returns nil if any GPU lacks the reading.
func weightedSum(gpus []*Telemetry, weight float64, readingOf func(*Telemetry) *Reading) *Reading {
	var total Reading
	for _, gpu := range gpus {
		reading := readingOf(gpu)
		if reading == nil {
			return nil
		}
		total.Mean += weight * reading.Mean
		total.Peak += weight * reading.Peak
	}
	return &total
}

// sumPCIeSeries adds the GPUs' traffic point by point, up to the length of the shortest series.
func sumPCIeSeries(gpus []*Telemetry) []PCIePoint {
	total := slices.Clone(gpus[0].PCIeSeries)
	for _, gpu := range gpus[1:] {
		total = total[:min(len(total), len(gpu.PCIeSeries))]
		for i := range total {
			total[i].RX += gpu.PCIeSeries[i].RX
			total[i].TX += gpu.PCIeSeries[i].TX
		}
	}
	return total
}
