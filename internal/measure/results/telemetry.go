package results

import "slices"

// Telemetry is NVML's view of a whole GPU while a case was measured, other tenants included. For a
// case it covers all of the job's GPUs: traffic and memory are summed, and utilisation is averaged.
type Telemetry struct {
	Samples     int      `json:"samples"`
	PCIeRX      *Reading `json:"pcie_rx_bytes_per_s,omitempty"` // into the GPU
	PCIeTX      *Reading `json:"pcie_tx_bytes_per_s,omitempty"` // out of it
	Utilisation *Reading `json:"utilization_pct,omitempty"`
	Memory      *Reading `json:"memory_used_bytes,omitempty"`
	Clock       *Reading `json:"sm_clock_mhz,omitempty"`
	// Throttled is the share of samples in which the clock was held down, for ThrottleReasons.
	Throttled       *float64    `json:"throttled_pct,omitempty"`
	ThrottleReasons []string    `json:"throttle_reasons,omitempty"`
	PCIeSeries      []PCIePoint `json:"pcie_series,omitempty"`
}

// Reading is one quantity over the samples.
type Reading struct {
	Mean float64 `json:"mean"`
	Peak float64 `json:"peak"`
}

// PCIePoint is the traffic at a moment, in bytes a second.
type PCIePoint struct {
	Seconds float64 `json:"s"`
	RX      float64 `json:"rx"`
	TX      float64 `json:"tx"`
}

// CombineTelemetry joins the telemetry of different GPUs, or returns nil for none. A combined peak
// is the sum of the GPUs' peaks, which need not have come at one moment.
func CombineTelemetry(gpus []*Telemetry) *Telemetry {
	if len(gpus) == 0 {
		return nil
	}
	combine := func(of func(*Telemetry) *Reading, weight float64) *Reading {
		var total Reading
		for _, gpu := range gpus {
			if of(gpu) == nil {
				return nil
			}
			total.Mean += weight * of(gpu).Mean
			total.Peak += weight * of(gpu).Peak
		}
		return &total
	}
	average := 1 / float64(len(gpus))
	all := &Telemetry{
		PCIeRX:      combine(func(t *Telemetry) *Reading { return t.PCIeRX }, 1),
		PCIeTX:      combine(func(t *Telemetry) *Reading { return t.PCIeTX }, 1),
		Memory:      combine(func(t *Telemetry) *Reading { return t.Memory }, 1),
		Utilisation: combine(func(t *Telemetry) *Reading { return t.Utilisation }, average),
		Clock:       combine(func(t *Telemetry) *Reading { return t.Clock }, average),
		PCIeSeries:  slices.Clone(gpus[0].PCIeSeries),
	}
	for i, gpu := range gpus {
		all.Samples += gpu.Samples
		if gpu.Throttled != nil && (all.Throttled == nil || *gpu.Throttled > *all.Throttled) {
			all.Throttled = gpu.Throttled
		}
		all.ThrottleReasons = append(all.ThrottleReasons, gpu.ThrottleReasons...)
		if i > 0 {
			all.PCIeSeries = all.PCIeSeries[:min(len(all.PCIeSeries), len(gpu.PCIeSeries))]
			for at := range all.PCIeSeries {
				all.PCIeSeries[at].RX += gpu.PCIeSeries[at].RX
				all.PCIeSeries[at].TX += gpu.PCIeSeries[at].TX
			}
		}
	}
	slices.Sort(all.ThrottleReasons)
	all.ThrottleReasons = slices.Compact(all.ThrottleReasons)
	return all
}
