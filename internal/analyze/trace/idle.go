package trace

import (
	"cmp"
	"slices"
)

// maxKernelWaitNS is HTA's bound: a shorter gap between queued events is the GPU's own cost of starting the next.
const maxKernelWaitNS = 30_000

// Idle divides a stream's gaps by their cause.
type Idle struct {
	Device int64 `json:"device"`
	Stream int64 `json:"stream"`
	// HostWaitUS is in gaps that began before the host had started to launch the next event.
	HostWaitUS float64 `json:"host_wait_us"`
	// KernelWaitUS is in short gaps with work queued, and OtherUS in long ones.
	KernelWaitUS float64 `json:"kernel_wait_us"`
	OtherUS      float64 `json:"other_us"`
}

// gaps adds up the time between events, which it is given in order.
type gaps struct {
	hostWait   int64
	kernelWait int64
	other      int64

	hasEvents bool
	busyUntil int64
	// allowNegative counts the overlap of two events as a negative gap, as HTA does.
	allowNegative bool
}

func (g *gaps) add(e *gpuEvent) {
	if !g.hasEvents {
		g.hasEvents = true
		g.busyUntil = e.end

		return
	}

	switch gap := e.start - g.busyUntil; {
	case gap < 0 && !g.allowNegative:
	case e.hasLaunch && e.launch.start > g.busyUntil:
		g.hostWait += gap
	case gap < maxKernelWaitNS:
		g.kernelWait += gap
	default:
		g.other += gap
	}

	if g.allowNegative || e.end > g.busyUntil {
		g.busyUntil = e.end
	}
}

// idle returns each stream's gaps, and the gaps in which no stream had work running.
func (r *recording) idle(likeHTA bool) (streams []Idle, device gaps) {
	byStream := slices.Repeat([]gaps{{allowNegative: likeHTA}}, len(r.streams))

	for i := range r.gpu {
		if e := &r.gpu[i]; e.isWork {
			byStream[e.stream].add(e)
			device.add(e)
		}
	}

	for i, g := range byStream {
		if !g.hasEvents {
			continue
		}

		streams = append(streams, Idle{
			Device:       r.streams[i].device,
			Stream:       r.streams[i].stream,
			HostWaitUS:   micros(g.hostWait),
			KernelWaitUS: micros(g.kernelWait),
			OtherUS:      micros(g.other),
		})
	}

	slices.SortFunc(streams, func(a, b Idle) int {
		return cmp.Or(cmp.Compare(a.Device, b.Device), cmp.Compare(a.Stream, b.Stream))
	})

	return streams, device
}
