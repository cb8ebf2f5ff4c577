// Package interposers holds the built-in interposer plugins.
package interposers

import (
	"context"
	"errors"

	"github.com/gorun/gorun/plugins"
)

// None leaves the job on the bare driver.
var None = plugins.Interposer{
	Name:    "none",
	Summary: "No interposer: the baseline.",
	Prepare: func(_ context.Context, request plugins.Request) (plugins.Preparation, error) {
		if request.MemoryBytes != 0 || request.ComputePercent != 0 {
			return plugins.Preparation{}, errors.New("it cannot keep --gpu-memory or --gpu-compute; add --interposer optimized")
		}
		return plugins.Preparation{}, nil
	},
}
