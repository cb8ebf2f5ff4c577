package plugins_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun/gorun/plugins"
)

// An interposer that only sets a variable. One with a library also lists it in Preload.
func ExampleServeInterposer() {
	prepare := func(_ context.Context, request plugins.Request) (plugins.Preparation, error) {
		if request.MemoryBytes != 0 || request.ComputePercent != 0 {
			return plugins.Preparation{}, errors.New("it enforces no limit")
		}

		env := map[string]string{"CUDA_MODULE_LOADING": request.Options.String("mode")}

		return plugins.Preparation{Env: env}, nil
	}

	plugins.ServeInterposer(plugins.Interposer{
		Name:    "loading",
		Summary: "Chooses when CUDA loads kernels.",
		Options: []plugins.Param{plugins.String("mode", "EAGER", "when to load").OneOf("EAGER", "LAZY")},
		Prepare: prepare,
	})
}

// gorun has checked the values against their declarations, and added the defaults.
func ExampleParams() {
	params := plugins.Params{"bytes": "65536", "graph": "true"}
	fmt.Println(params.Int("bytes")>>10, params.Bool("graph"))
	// Output: 64 true
}
