package plugins

import "context"

// The features that an interposer may declare. Each lets users give the flag --gpu-FEATURE.
const (
	FeaturePriority = "priority"
	FeatureBurst    = "burst"
	FeatureSwap     = "swap"
)

// The values of [Request.Priority]. A higher priority runs first.
const (
	PriorityHigh   = "high"
	PriorityNormal = "normal"
	PriorityLow    = "low"
)

// Interposer describes a library that sits between a job and the CUDA driver.
type Interposer struct {
	Name string
	// Summary is one line for `gorun list`.
	Summary string
	// Options are given as NAME:KEY=VALUE. gorun itself takes the key "as".
	Options []Param
	// Model marks an imitation of another interposer, which results then label as one.
	Model bool
	// Library is optional. It gives the path that `gorun list` shows, or "" if there is none.
	Library func() string
	// Prepare says how to run one job under the interposer. One plugin process may prepare many
	// jobs. An error is reported as a usage error. Return one for a limit that cannot be enforced.
	Prepare func(context.Context, Request) (Preparation, error)
	// Release is optional. It runs after the job's processes have ended, with the request's ScratchDir.
	Release func(ctx context.Context, scratchDir string) error
	// GPUFeatures lists those of [FeaturePriority], [FeatureBurst] and [FeatureSwap] that Prepare acts
	// on. gorun refuses a job that asks for another.
	GPUFeatures []string
}

// Request is what the user asked of the interposer, for one job on one node.
type Request struct {
	Options Params
	// MemoryBytes is the memory limit for the whole job on each GPU. Zero means no limit.
	MemoryBytes int64
	// ComputePercent is the compute limit for the whole job on each GPU. Zero means no limit.
	ComputePercent int
	// ScratchDir is new and empty, and is removed after Release.
	ScratchDir string
	// Priority is [PriorityHigh], [PriorityNormal] or [PriorityLow], or empty if the user gave none.
	Priority string
	// Burst makes ComputePercent a guarantee, and lets the job use idle time too.
	Burst bool
	// Swap lets the job's memory leave the GPU while other jobs need it.
	Swap bool
}

// Preparation is what gorun applies to each rank.
type Preparation struct {
	// Preload lists libraries by absolute path. The run fails if one does not load.
	Preload []string
	// Env is added to each rank's environment.
	Env map[string]string
	// Warnings are shown to the user.
	Warnings []string
	// Symptoms maps text that the library may write to standard error to the warning to show if it does.
	Symptoms map[string]string
}
