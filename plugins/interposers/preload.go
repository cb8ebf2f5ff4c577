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

// Preload makes an interposer of any library.
var Preload = plugins.Interposer{
	Name:    "preload",
	Summary: "Any library of yours, through LD_PRELOAD.",
	Options: []plugins.Param{
		plugins.String("lib", "", "path of the library"),
		plugins.String("env.", "", "a variable to set, as env.KEY=VALUE"),
		plugins.String("memory-var", "", "the variable that takes --gpu-memory, in bytes"),
		plugins.String("compute-var", "", "the variable that takes --gpu-compute, in percent"),
	},
	Prepare: func(_ context.Context, request plugins.Request) (plugins.Preparation, error) {
		if request.Options.String("lib") == "" {
			return plugins.Preparation{}, errors.New("no library is named; pass preload:lib=PATH")
		}
		env := map[string]string{}
		for option, value := range request.Options {
			if key, isVariable := strings.CutPrefix(option, "env."); isVariable && key != "" {
				env[key] = value
			}
		}
		for _, limit := range []struct {
			kind  string
			value int64
		}{{"memory", request.MemoryBytes}, {"compute", int64(request.ComputePercent)}} {
			variable := request.Options.String(limit.kind + "-var")
			if limit.value != 0 && variable == "" {
				return plugins.Preparation{}, fmt.Errorf("--gpu-%s would not reach the library; name its variable with %[1]s-var=NAME", limit.kind)
			} else if limit.value != 0 {
				env[variable] = strconv.FormatInt(limit.value, 10)
			}
		}
		path, err := filepath.Abs(request.Options.String("lib"))
		return plugins.Preparation{Preload: []string{path}, Env: env}, err
	},
}
