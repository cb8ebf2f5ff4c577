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

// String returns HTA's abbreviation.
func (c Class) String() string {
	return [...]string{"COMP", "COMM", "MEM", "OTHER"}[c]
}

func (c Class) place() Place {
	switch c {
	case Communication:
		return Collectives
	case Memory:
		return Copies
	default:
		return Kernels
	}
}

// Place is a part of a step in which time is spent.
type Place string

// The places on the host, which together make up its threads' time.
const (
	LaunchCalls     Place = "launch calls"
	CollectiveCalls Place = "collective calls"
	WaitingCalls    Place = "waiting for the GPU"
	OtherCalls      Place = "other calls"
	HostCode        Place = "host code"
)

// The places on the GPU, which runs at the same time as the host.
const (
	Kernels     Place = "kernels"
	Collectives Place = "collectives"
	Copies      Place = "copies"
)

// places lists them in the order of a report.
var places = []Place{LaunchCalls, CollectiveCalls, WaitingCalls, OtherCalls, HostCode, Kernels, Collectives, Copies}

// OnGPU reports whether the place is on the GPU.
func (p Place) OnGPU() bool {
	return p == Kernels || p == Collectives || p == Copies
}

// category is what an event's "cat" says of it.
type category uint8

const (
	ignored category = iota
	operator
	annotation // or any other event on the host
	driverCall
	kernel
	transfer
	syncMarker
)

// categoryOf also knows the capitalised names that PyTorch wrote before 1.12.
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
	case "cpu_op", "Operator":
		return operator
	default:
		return annotation
	}
}

// gorun records its own span round each CUDA and NCCL call, which includes an interposer's time.
// These begin the names of those spans.
const (
	gorunPrefix     = "gorun::"
	gorunCUDAPrefix = gorunPrefix + "cu"
	gorunNCCLPrefix = gorunPrefix + "nccl"
)

// glooPrefix begins the name of a collective that gloo runs, from its start to its end. PyTorch's "nccl:" events
// are not alike: they cover only the launch.
const glooPrefix = "gloo:"

// eventName is a name, with what it means for an event on the host.
type eventName struct {
	text        string
	callPlace   Place // if the event is a call
	isGorunCall bool
	isStep      bool
	// isHostCollective marks a collective that runs on the host.
	// isDistributedCall marks a call that starts or awaits any collective.
	isHostCollective  bool
	isDistributedCall bool
}

func newEventName(text string) eventName {
	return eventName{
		text:              text,
		callPlace:         placeOfCall(text),
		isGorunCall:       hasAnyPrefix(text, gorunCUDAPrefix, gorunNCCLPrefix),
		isStep:            strings.HasPrefix(text, "ProfilerStep#"),
		isHostCollective:  strings.HasPrefix(text, glooPrefix),
		isDistributedCall: containsAny(text, "c10d::", "c10d_functional::", "record_param_comms"),
	}
}

func placeOfCall(name string) Place {
	switch {
	case hasAnyPrefix(name, gorunNCCLPrefix, glooPrefix):
		return CollectiveCalls
	case strings.Contains(name, "Launch") && !strings.Contains(name, "HostFunc"):
		return LaunchCalls
	case strings.Contains(name, "Synchronize"):
		return WaitingCalls
	default:
		return OtherCalls
	}
}

// classifyKernel gives a GPU event its class by HTA's rules, but knows more kinds of communication.
func classifyKernel(name string) Class {
	switch {
	case isCommunication(name):
		return Communication
	case hasAnyPrefix(name, "Memcpy", "Memset", "dma", "hipMemcpy", "hipMemset"):
		return Memory
	case containsAny(name, "Memcpy", "Memset", "dma", "nccl", "Sync"), strings.HasPrefix(name, "Stream Wait Event"):
		return Other
	default:
		return Compute
	}
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
