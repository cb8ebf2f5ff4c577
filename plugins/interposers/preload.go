package interposers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/plugins"
)

// envOptionPrefix begins each option that sets a variable, as in env.KEY=VALUE.
const envOptionPrefix = "env."

// Preload makes an interposer of any library.
var Preload = plugins.Interposer{
	Name:    "preload",
	Summary: "Any library of yours, through LD_PRELOAD.",
	Options: []plugins.Param{
		plugins.String("lib", "", "path of the library"),
		plugins.String(envOptionPrefix, "", "a variable to set, as env.KEY=VALUE"),
		plugins.String("memory-var", "", "the variable that takes --gpu-memory, in bytes"),
		plugins.String("compute-var", "", "the variable that takes --gpu-compute, in percent"),
		plugins.String("priority-var", "", "the variable that takes --gpu-priority, as 0 (high), 1 or 2 (low)"),
		plugins.String("burst-var", "", "the variable that --gpu-burst sets to 1"),
		plugins.String("swap-var", "", "the variable that --gpu-swap sets to 1"),
	},
	Prepare: preparePreload,

	GPUFeatures: []string{plugins.FeaturePriority, plugins.FeatureBurst, plugins.FeatureSwap},
}

func preparePreload(_ context.Context, request plugins.Request) (plugins.Preparation, error) {
	library := request.Options.String("lib")
	if library == "" {
		return plugins.Preparation{}, errors.New("no library is named; pass preload:lib=PATH")
	}

	path, err := filepath.Abs(library)
	if err != nil {
		return plugins.Preparation{}, err
	}

	env := envFromOptions(request.Options)

	settings := settingsOf(request)
	for _, setting := range slices.Sorted(maps.Keys(settings)) {
		option := setting + "-var"

		variable := request.Options.String(option)
		if variable == "" {
			return plugins.Preparation{}, fmt.Errorf(
				"--gpu-%s would not reach the library; name its variable with %s=NAME", setting, option)
		}

		env[variable] = settings[setting]
	}

	return plugins.Preparation{Preload: []string{path}, Env: env}, nil
}

// envFromOptions returns the variables of the env.KEY=VALUE options.
func envFromOptions(options plugins.Params) map[string]string {
	env := map[string]string{}

	for option, value := range options {
		key, isVariable := strings.CutPrefix(option, envOptionPrefix)
		if isVariable && key != "" {
			env[key] = value
		}
	}

	return env
}

// settingsOf returns the value for each --gpu-SETTING that the user gave.
func settingsOf(request plugins.Request) map[string]string {
	settings := map[string]string{}

	if request.MemoryBytes != 0 {
		settings["memory"] = strconv.FormatInt(request.MemoryBytes, 10)
	}

	if request.ComputePercent != 0 {
		settings["compute"] = strconv.Itoa(request.ComputePercent)
	}

	if request.Priority != "" {
		settings[plugins.FeaturePriority] = priorityNumbers[request.Priority]
	}

	if request.Burst {
		settings[plugins.FeatureBurst] = "1"
	}

	if request.Swap {
		settings[plugins.FeatureSwap] = "1"
	}

	return settings
}
