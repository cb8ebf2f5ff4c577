package interposers

import (
	"context"

	"github.com/gorun/gorun/native"
	"github.com/gorun/gorun/plugins"
)

// priorityNumbers holds each priority as CUDA_TASK_PRIORITY has it.
var priorityNumbers = map[string]string{
	plugins.PriorityHigh:   "0",
	plugins.PriorityNormal: "1",
	plugins.PriorityLow:    "2",
}

// Optimized is gorun's own library, which reads HAMi's variables.
var Optimized = plugins.Interposer{
	Name:    "optimized",
	Summary: "gorun's own library: HAMi's limits, at no cost per launch.",
	Library: libraryPath(native.Optimized),
	Prepare: prepareOptimized,

	GPUFeatures: []string{plugins.FeaturePriority, plugins.FeatureBurst, plugins.FeatureSwap},
}

func prepareOptimized(_ context.Context, request plugins.Request) (plugins.Preparation, error) {
	path, err := native.Optimized.Path()
	if err != nil {
		return plugins.Preparation{}, err
	}

	env := hamiEnv(request)

	if request.Priority != "" {
		env["CUDA_TASK_PRIORITY"] = priorityNumbers[request.Priority]
	}

	if request.Burst {
		env["GORUN_GPU_BURST"] = "1"
	}

	if request.Swap {
		env["GORUN_GPU_SWAP"] = "1"
	}

	return plugins.Preparation{Preload: []string{path}, Env: env}, saveSettings(env)
}

// libraryPath returns an [plugins.Interposer.Library] function for one of gorun's own libraries.
func libraryPath(library native.Library) func() string {
	return func() string {
		path, err := library.Path()
		if err != nil {
			return "" // Prepare reports the reason
		}

		return path
	}
}
