package plugins

// HostTime names a metric that gorun interprets: the milliseconds that a step spends on the host outside CUDA calls
// and collectives, such as on loading input. Record it with [Step.Record] and the unit "ms".
//
// When ranks share a GPU or CPUs, the compute phase is mostly waiting for a turn, which hides all but large delays.
// This metric lets gorun name a rank that is only a little late.
const HostTime = "host-time"
