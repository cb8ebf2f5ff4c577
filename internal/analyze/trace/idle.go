package trace

import (
	"cmp"
	"slices"
)

// A shorter gap between events that were queued is the GPU's own cost of starting the next.
const kernelWaitNS = 30_000

// Idle parts a stream's gaps by their cause.
type Idle struct {
	Device int64 `json:"device"`
	Stream int64 `json:"stream"`
	// HostWaitUS is in gaps that began before the host had started to launch the next event.
	HostWaitUS   float64 `json:"host_wait_us"`
	KernelWaitUS float64 `json:"kernel_wait_us"`
	OtherUS      float64 `json:"other_us"`
}

// gaps adds up the time between events, which it is given in order.
type gaps struct {
	hostWait, kernelWait, other int64
	begun                       bool
	busyUntil                   int64
	// signed counts the overlap of two events as a negative gap, as HTA does.
	signed bool
}

func (g *gaps) add(e *gpuEvent) {
	switch gap := e.start - g.busyUntil; {
	case !g.begun:
		g.begun, g.busyUntil = true, e.end
	case gap < 0 && !g.signed:
	case e.launched && e.launch.start > g.busyUntil:
		g.hostWait += gap
	case gap < kernelWaitNS:
		g.kernelWait += gap
	default:
		g.other += gap
	}
	if g.signed || e.end > g.busyUntil {
		g.busyUntil = e.end
	}
}

// idle returns each stream's gaps, and those in which no stream had work running.
func (r *recording) idle(likeHTA bool) (streams []Idle, device gaps) {
	byStream := slices.Repeat([]gaps{{signed: likeHTA}}, len(r.streams))
	for i := range r.gpu {
		if e := &r.gpu[i]; e.isWork {
			byStream[e.stream].add(e)
			device.add(e)
		}
	}
	for i, g := range byStream {
		if g.begun {
			streams = append(streams, Idle{r.streams[i].device, r.streams[i].stream, micros(g.hostWait), micros(g.kernelWait), micros(g.other)})
		}
	}
	slices.SortFunc(streams, func(a, b Idle) int { return cmp.Or(cmp.Compare(a.Device, b.Device), cmp.Compare(a.Stream, b.Stream)) })
	return streams, device
}
