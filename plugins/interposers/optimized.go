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
	Library: libraryPath(native.Optimized),
	Prepare: prepareOptimized,
}

func prepareOptimized(_ context.Context, request plugins.Request) (plugins.Preparation, error) {
	path, err := native.Optimized.Path()
	if err != nil {
		return plugins.Preparation{}, err
	}

	return plugins.Preparation{Preload: []string{path}, Env: hamiEnv(request)}, nil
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
