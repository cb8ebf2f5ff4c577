package trace

import "slices"

// Spread describes some durations.
type Spread struct {
	MedianUS float64 `json:"median_us"`
	MeanUS   float64 `json:"mean_us"`
	P99US    float64 `json:"p99_us"`
	MaxUS    float64 `json:"max_us"`
}

// spreadOf sorts the durations. It is nil for none.
func spreadOf(durations []int64) *Spread {
	n := len(durations)
	if n == 0 {
		return nil
	}
	slices.Sort(durations)
	var sum int64
	for _, duration := range durations {
		sum += duration
	}
	return &Spread{micros(durations[(n-1)/2]+durations[n/2]) / 2, micros(sum / int64(n)), micros(durations[n*99/100]), micros(durations[n-1])}
}

// Launches are the statistics of kernel and graph launches.
type Launches struct {
	Calls   int `json:"calls"`
	Kernels int `json:"kernels"`
	// HostPct is the share of the trace in which the host is inside a launch call.
	HostPct float64 `json:"host_pct"`
	Call    *Spread `json:"call,omitempty"`
	Kernel  *Spread `json:"kernel,omitempty"`
	// Delay is from the end of the call to the start of its kernel.
	Delay *Spread `json:"delay,omitempty"`
	// ShortKernels ran for less time than the driver took to launch them.
	ShortKernels int `json:"short_kernels"`
}

func (r *recording) launches(nested []nesting, window span) (l Launches) {
	calls := r.calls(nested, LaunchCalls)
	callTimes := make([]int64, len(calls))
	for i, call := range calls {
		callTimes[i] = max(0, call.length())
	}
	var kernelTimes, delays []int64
	for i := range r.gpu {
		e := &r.gpu[i]
		if !e.isWork || e.class == Memory {
			continue
		}
		if kernelTimes = append(kernelTimes, max(0, e.length())); e.launched {
			delays = append(delays, max(0, e.start-e.launch.end))
		}
		if e.launched && e.length() < e.launch.length() {
			l.ShortKernels++
		}
	}
	l.Calls, l.Kernels, l.HostPct = len(calls), len(kernelTimes), percent(unite(calls).within(window), window.length())
	l.Call, l.Kernel, l.Delay = spreadOf(callTimes), spreadOf(kernelTimes), spreadOf(delays)
	return l
}
