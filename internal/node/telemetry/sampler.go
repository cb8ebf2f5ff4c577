package telemetry

import (
	"slices"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
)

const (
	samplePeriod = 200 * time.Millisecond
	maxSeries    = 200
)

// An idle GPU and the user's own clock settings lower the clock too, but skew nothing.
var throttleReasons = []struct {
	mask uint64
	name string
}{
	{nvml.ClocksThrottleReasonSwPowerCap, "power cap"},
	{nvml.ClocksThrottleReasonHwSlowdown, "hardware slowdown"},
	{nvml.ClocksThrottleReasonSwThermalSlowdown | nvml.ClocksThrottleReasonHwThermalSlowdown, "temperature"},
	{nvml.ClocksThrottleReasonHwPowerBrakeSlowdown, "power brake"},
}

// Recorder collects samples of some GPUs over the stretches of time that it is asked to.
// A nil Recorder records nothing.
type Recorder struct {
	nvml    *NVML
	devices map[string]nvml.Device
	samples map[string][]sample
	due     time.Duration // of recording, until the next sample
}

// Recorder returns a recorder of the GPUs with these UUIDs.
func (n *NVML) Recorder(uuids []string) *Recorder {
	if n == nil {
		return nil
	}
	r := &Recorder{nvml: n, devices: map[string]nvml.Device{}, samples: map[string][]sample{}}
	for _, uuid := range uuids {
		if device := n.device(uuid); device != nil {
			r.devices[uuid] = device
		}
	}
	return r
}

// During samples the GPUs while work runs. A sample that outlasts the work is dropped.
func (r *Recorder) During(work func()) {
	if r == nil {
		work()
		return
	}
	done := make(chan struct{})
	var samplers sync.WaitGroup
	var mu sync.Mutex
	taken := map[string][]sample{}
	for uuid, device := range r.devices {
		samplers.Go(func() {
			for wait := r.due; ; wait = samplePeriod {
				select {
				case <-done:
					return
				case <-time.After(wait):
				}
				s := r.nvml.sample(device)
				mu.Lock()
				taken[uuid] = append(taken[uuid], s)
				mu.Unlock()
			}
		})
	}
	began := time.Now()
	work()
	ended := time.Now()
	close(done)
	samplers.Wait()
	r.due = max(0, r.due-ended.Sub(began))
	for uuid, samples := range taken {
		if samples = slices.DeleteFunc(samples, func(s sample) bool { return s.ended.After(ended) }); len(samples) > 0 {
			r.samples[uuid] = append(r.samples[uuid], samples...)
			r.due = max(0, samplePeriod-ended.Sub(samples[len(samples)-1].ended))
		}
	}
}

// Summary sums up one GPU's samples, or returns nil if there are none.
func (r *Recorder) Summary(uuid string) *results.Telemetry {
	if r == nil || len(r.samples[uuid]) == 0 {
		return nil
	}
	samples := r.samples[uuid]
	t := &results.Telemetry{
		Samples: len(samples), PCIeRX: reading(samples, pcieRX), PCIeTX: reading(samples, pcieTX),
		Utilisation: reading(samples, utilisation), Memory: reading(samples, memoryUsed), Clock: reading(samples, clock),
	}
	if masks := valuesOf(samples, throttleMask); len(masks) > 0 {
		throttled := make([]float64, len(masks))
		for _, reason := range throttleReasons {
			for i, mask := range masks {
				if uint64(mask)&reason.mask != 0 {
					throttled[i] = 100
					t.ThrottleReasons = append(t.ThrottleReasons, reason.name)
				}
			}
		}
		t.Throttled, t.ThrottleReasons = new(stats.Mean(throttled)), slices.Compact(t.ThrottleReasons)
	}
	for group := range slices.Chunk(samples, (len(samples)+maxSeries-1)/maxSeries) {
		if rx, tx := reading(group, pcieRX), reading(group, pcieTX); rx != nil && tx != nil {
			t.PCIeSeries = append(t.PCIeSeries, results.PCIePoint{Seconds: group[0].began.Sub(samples[0].began).Seconds(), RX: rx.Mean, TX: tx.Mean})
		}
	}
	return t
}

func valuesOf(samples []sample, q quantity) (values []float64) {
	for _, s := range samples {
		if value, read := s.values[q]; read {
			values = append(values, value)
		}
	}
	return values
}

func reading(samples []sample, q quantity) *results.Reading {
	values := valuesOf(samples, q)
	if len(values) == 0 {
		return nil
	}
	return &results.Reading{Mean: stats.Mean(values), Peak: slices.Max(values)}
}
