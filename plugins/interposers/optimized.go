package interposers

import (
	"context"

	"github.com/gorun/gorun/native"
	"github.com/gorun/gorun/plugins"
)

// Optimized is gorun's own library, which reads HAMi's variables.
var Optimized = plugins.Interposer{
	Name:    "optimized",
	Summary: "gorun's own library: HAMi's limits, at no cost per launch.",
	Library: pathOf(native.Optimized),
	Prepare: func(_ context.Context, request plugins.Request) (plugins.Preparation, error) {
		path, err := native.Optimized.Path()
		return plugins.Preparation{Preload: []string{path}, Env: hamiEnv(request)}, err
	},
}

func pathOf(library native.Library) func() string {
	return func() string {
		path, err := library.Path()
		if err != nil {
			return "" // Prepare gives the reason
		}
		return path
	}
}
