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
	Prepare: prepareNone,
}

func prepareNone(_ context.Context, request plugins.Request) (plugins.Preparation, error) {
	if request.MemoryBytes != 0 || request.ComputePercent != 0 {
		err := errors.New("it cannot enforce --gpu-memory or --gpu-compute; add --interposer optimized")
		return plugins.Preparation{}, err
	}

	return plugins.Preparation{}, nil
}
