package trace

// Kind is what limits a job.
type Kind string

// The kinds of diagnosis.
const (
	LaunchBound        Kind = "launch-bound"
	ComputeBound       Kind = "compute-bound"
	CommunicationBound Kind = "communication-bound"
	MemoryBound        Kind = "memory-bound" // by copies and memsets
	HostBound          Kind = "host-bound"
	Stalled            Kind = "stalled" // idle with work queued
	Waiting            Kind = "waiting" // for a straggler
)

// timeShares divides a rank's time, in percent. Communication and copies count only where no compute hides them.
type timeShares struct {
	compute       float64
	communication float64
	copies        float64
	idle          float64

	// The causes of idle time, which add up to it.
	hostWait   float64
	kernelWait float64
	stalled    float64
}

func newTimeShares(window span, busy *activity, exclusive exclusiveTimes, idle gaps) timeShares {
	share := func(time int64) float64 { return percent(time, window.length()) }

	work := busy.work.length()
	communication := exclusive[setOf(Communication)] + exclusive[setOf(Communication)|setOf(Memory)]
	copies := exclusive[setOf(Memory)]
	// Before its first event and after its last, the GPU is waiting for the host.
	margins := window.length() - busy.extent.length()

	return timeShares{
		compute:       share(work - communication - copies),
		communication: share(communication),
		copies:        share(copies),
		idle:          share(window.length() - work),
		hostWait:      share(idle.hostWait + margins),
		kernelWait:    share(idle.kernelWait),
		stalled:       share(idle.other),
	}
}

// findBottleneck returns what limits one rank. The first case that applies wins.
func findBottleneck(s timeShares, launches Launches) Kind {
	largest := max(s.compute, s.communication, s.copies, s.idle)

	switch {
	case s.communication == largest && largest > 0:
		return CommunicationBound
	case s.copies == largest && largest > 0:
		return MemoryBound
	case gpuOutpacesLaunches(s, launches):
		return LaunchBound
	case s.compute == largest:
		return ComputeBound
	case s.stalled > s.hostWait+s.kernelWait:
		return Stalled
	case s.kernelWait > s.hostWait || launches.HostPct > s.hostWait/2:
		return LaunchBound
	default:
		return HostBound
	}
}

// gpuOutpacesLaunches reports whether the host does little but launch kernels that the GPU finishes as fast as they
// come. The GPU may still be busy most of the time. Launch calls also fill the host's time when they block on a
// full queue, but then the GPU has no gaps, or its kernels are long.
func gpuOutpacesLaunches(s timeShares, l Launches) bool {
	const (
		minHostPct    = 50
		minIdlePct    = 15
		shortKernelUS = 20
	)

	if l.Call == nil || l.Kernel == nil {
		return false
	}

	kernelsAreShort := l.Kernel.MedianUS <= max(shortKernelUS, l.Call.MedianUS/2)

	return l.HostPct >= minHostPct && s.idle >= minIdlePct && kernelsAreShort
}
