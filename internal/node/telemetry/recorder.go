package telemetry

import (
	"slices"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// samplePeriod is the pause between two samples of a GPU.
const samplePeriod = 200 * time.Millisecond

// Recorder collects samples of some GPUs, during the stretches of work that it is given.
// A nil Recorder records nothing.
type Recorder struct {
	nvml    *NVML
	devices map[string]nvml.Device // by UUID
	samples map[string][]sample    // by UUID
	// untilNext is how much more work must pass before the next sample. It carries over from one
	// stretch to the next, so that many short stretches are sampled no more often than a long one.
	untilNext time.Duration
}

// Recorder returns a recorder of the GPUs with these UUIDs. A nil NVML gives a nil Recorder.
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

	var (
		samplers sync.WaitGroup
		mu       sync.Mutex
		taken    = map[string][]sample{}
		done     = make(chan struct{})
	)

	for uuid, device := range r.devices {
		samplers.Go(func() {
			samples := r.sampleUntil(done, device)

			mu.Lock()
			defer mu.Unlock()

			taken[uuid] = samples
		})
	}

	began := time.Now()
	work()
	ended := time.Now()

	close(done)
	samplers.Wait()
	r.keep(taken, began, ended)
}

func (r *Recorder) sampleUntil(done <-chan struct{}, device nvml.Device) []sample {
	var samples []sample

	for pause := r.untilNext; ; pause = samplePeriod {
		select {
		case <-done:
			return samples
		case <-time.After(pause):
			samples = append(samples, r.nvml.sample(device))
		}
	}
}

// keep stores the samples that lie within a stretch of work, and works out when the next is due.
func (r *Recorder) keep(taken map[string][]sample, began, ended time.Time) {
	r.untilNext = max(0, r.untilNext-ended.Sub(began))

	for uuid, samples := range taken {
		samples = slices.DeleteFunc(samples, func(s sample) bool { return s.ended.After(ended) })
		if len(samples) == 0 {
			continue
		}

		sinceLast := ended.Sub(samples[len(samples)-1].ended)
		r.untilNext = max(0, samplePeriod-sinceLast)
		r.samples[uuid] = append(r.samples[uuid], samples...)
	}
}
