package trace

import "slices"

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

// Spread describes a set of durations.
type Spread struct {
	MedianUS float64 `json:"median_us"`
	MeanUS   float64 `json:"mean_us"`
	P99US    float64 `json:"p99_us"`
	MaxUS    float64 `json:"max_us"`
}

func (r *recording) launches(nested []nesting, window span) Launches {
	var (
		calls     []span
		callTimes []int64
	)

	for i, n := range nested {
		if n.isOutermostCall && n.place() == LaunchCalls {
			calls = append(calls, r.host[i].span)
			callTimes = append(callTimes, max(0, r.host[i].length()))
		}
	}

	var (
		kernelTimes, delays []int64
		shortKernels        int
	)

	for i := range r.gpu {
		e := &r.gpu[i]
		if !e.isWork || e.class == Memory {
			continue
		}

		kernelTimes = append(kernelTimes, max(0, e.length()))

		if !e.hasLaunch {
			continue
		}

		delays = append(delays, max(0, e.start-e.launch.end))

		if e.length() < e.launch.length() {
			shortKernels++
		}
	}

	return Launches{
		Calls:        len(callTimes),
		Kernels:      len(kernelTimes),
		HostPct:      percent(unionOf(calls).lengthWithin(window), window.length()),
		Call:         spreadOf(callTimes),
		Kernel:       spreadOf(kernelTimes),
		Delay:        spreadOf(delays),
		ShortKernels: shortKernels,
	}
}

// spreadOf sorts the durations in place. It returns nil if there are none.
func spreadOf(durations []int64) *Spread {
	n := len(durations)
	if n == 0 {
		return nil
	}

	slices.Sort(durations)

	return &Spread{
		MedianUS: micros(durations[(n-1)/2]+durations[n/2]) / 2,
		MeanUS:   micros(sum(durations) / int64(n)),
		P99US:    micros(durations[n*99/100]),
		MaxUS:    micros(durations[n-1]),
	}
}

func sum(durations []int64) int64 {
	var total int64
	for _, duration := range durations {
		total += duration
	}

	return total
}
