package trace

import (
	"slices"
	"strings"
)

// Class is the type of a GPU event.
type Class uint8

// The classes. The first three are those of the kernel-type breakdown.
const (
	Compute Class = iota
	Communication
	Memory
	Other
)

func (c Class) String() string { return [...]string{"COMP", "COMM", "MEM", "OTHER"}[c] }

// Place is a part of a step in which time is spent.
type Place string

// The places on the host, which share out its threads' time, and those on the GPU, which runs meanwhile.
const (
	LaunchCalls     Place = "launch calls"
	CollectiveCalls Place = "collective calls"
	WaitingCalls    Place = "waiting for the GPU"
	OtherCalls      Place = "other calls"
	HostCode        Place = "host code"
	Kernels         Place = "kernels"
	Collectives     Place = "collectives"
	Copies          Place = "copies"
)

var places = []Place{LaunchCalls, CollectiveCalls, WaitingCalls, OtherCalls, HostCode, Kernels, Collectives, Copies}

// OnGPU reports whether the place is on the GPU.
func (p Place) OnGPU() bool { return p == Kernels || p == Collectives || p == Copies }

func (c Class) place() Place { return [...]Place{Kernels, Collectives, Copies, Kernels}[c] }

// category is what an event's "cat" says of it.
type category uint8

const (
	ignored category = iota
	operator
	driverCall
	kernel
	transfer
	syncMarker
)

// categoryOf knows the capitalised names of PyTorch before 1.12 too.
func categoryOf(cat []byte) category {
	switch string(cat) {
	case "", "Trace", "gpu_user_annotation", "cuda_profiler_range":
		return ignored
	case "cuda_runtime", "cuda_driver", "Runtime":
		return driverCall
	case "kernel", "Kernel":
		return kernel
	case "gpu_memcpy", "gpu_memset", "Memcpy", "Memset":
		return transfer
	case "cuda_sync":
		return syncMarker
	}
	return operator
}

// ownPrefix begins the name of gorun's span round a call, which includes an interposer's time.
const ownPrefix = "gorun::"

// name is an event's name, with what it would mean on the GPU and on the host.
type name struct {
	text      string
	class     Class
	callPlace Place
	isOwnCall bool
	isStep    bool
}

func classify(text string) name {
	starts := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
	}
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
	}
	n := name{text: text, callPlace: OtherCalls, isOwnCall: starts(ownPrefix+"cu", ownPrefix+"nccl"), isStep: starts("ProfilerStep#")}
	switch {
	case starts("nccl", "rccl", "hccl") || has("ncclKernel", "ncclDevKernel"):
		n.class = Communication
	case starts("Memcpy", "Memset", "dma", "hipMemcpy", "hipMemset"):
		n.class = Memory
	case has("Memcpy", "Memset", "dma", "nccl", "Sync") || starts("Stream Wait Event"):
		n.class = Other
	}
	switch {
	case starts(ownPrefix + "nccl"):
		n.callPlace = CollectiveCalls
	case has("Launch") && !has("HostFunc"):
		n.callPlace = LaunchCalls
	case has("Synchronize"):
		n.callPlace = WaitingCalls
	}
	return n
}
