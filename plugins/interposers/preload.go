package interposers

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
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
	},
	Prepare: preparePreload,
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

	if err := passLimit(env, request.Options, "memory", request.MemoryBytes); err != nil {
		return plugins.Preparation{}, err
	}

	if err := passLimit(env, request.Options, "compute", int64(request.ComputePercent)); err != nil {
		return plugins.Preparation{}, err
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

// passLimit puts the limit on a resource, if there is one, in the variable that the option RESOURCE-var names.
func passLimit(env map[string]string, options plugins.Params, resource string, limit int64) error {
	if limit == 0 {
		return nil
	}

	option := resource + "-var"

	variable := options.String(option)
	if variable == "" {
		return fmt.Errorf("--gpu-%s would not reach the library; name its variable with %s=NAME", resource, option)
	}

	env[variable] = strconv.FormatInt(limit, 10)

	return nil
}
