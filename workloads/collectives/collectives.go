// Package collectives is the workload that times each collective over a range of sizes, as nccl-tests does.
//
// The user chooses operations. Planning expands each into one case for every size, and setup parses
// those cases' names again. A step queues several calls of one case and waits for them all.
package collectives

import (
	"fmt"
	"slices"

	"github.com/gorun/gorun/native/collective"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/device"
)

const (
	defaultSteps = 5
	maxSizes     = 200
	floatBytes   = 4
)

// Workload expands each case into OPERATION/BYTES and, where there is such a form, OPERATION/BYTES/in-place.
var Workload = plugins.Workload{
	Name:    "collectives",
	Summary: "Each collective over a range of sizes, with nccl-tests' columns.",
	Cases:   operationNames,
	Params: []plugins.Param{
		plugins.Size("min-bytes", 8, "the first size").Range(4, 1<<36),
		plugins.Size("max-bytes", 128<<20, "the last size").Range(4, 1<<36).OnCPU(256 << 10),
		plugins.Float("factor", 2, "each size over the one before").Range(1.01, 1024).OnCPU(8),
		plugins.Int("calls", 20, "calls a step, which are queued together").Range(1, 10_000),
	},
	Plan:  plan,
	Setup: setup,
}

func plan(job plugins.Job) (plugins.Plan, error) {
	sizes, err := sizesOf(job.Params)
	if err != nil {
		return plugins.Plan{}, err
	}

	planned := plugins.Plan{Steps: defaultSteps, Skipped: map[string]string{}}
	if job.WorldSize == 1 {
		for _, name := range job.Cases {
			planned.Skipped[name] = "with one rank a collective does nothing; use --nproc 2 or more"
		}

		return planned, nil
	}

	for _, name := range job.Cases {
		operation := collective.Operation(slices.Index(operationNames, name))
		cases := caseNames(operation, sizes, job.WorldSize)
		if len(cases) == 0 {
			cases = []string{name}
			planned.Skipped[name] = "no size has a float for each rank; raise --max-bytes"
		}
		planned.Cases = append(planned.Cases, cases...)
	}

	const buffers = 2 // to send and to receive
	planned.DeviceBytes = buffers * floatBytes * int64(slices.Max(sizes))

	return planned, device.CheckCollectives(job)
}

// sizesOf returns the sizes to measure, in floats and in rising order. There is at least one.
func sizesOf(params plugins.Params) ([]int, error) {
	minBytes := params.Int("min-bytes")
	maxBytes := params.Int("max-bytes")
	if minBytes > maxBytes {
		return nil, fmt.Errorf("--min-bytes %d is above --max-bytes %d", minBytes, maxBytes)
	}

	var sizes []int
	for bytes := float64(minBytes); int(bytes) <= maxBytes; bytes *= params.Float("factor") {
		if len(sizes) == maxSizes {
			return nil, fmt.Errorf("that is more than %d sizes; raise --factor", maxSizes)
		}
		sizes = append(sizes, int(bytes)/floatBytes)
	}

	return sizes, nil
}

// caseNames returns an operation's cases. Sizes that round down to nothing, or to an earlier one, are left out.
func caseNames(operation collective.Operation, sizes []int, ranks int) []string {
	var names []string
	for _, floats := range sizes {
		c := call{operation: operation, floats: floats}
		if c.isDividedAmongRanks() {
			c.floats -= floats % ranks
		}
		if c.floats == 0 || slices.Contains(names, c.name()) {
			continue
		}
		names = append(names, c.name())

		if c.hasInPlaceForm() {
			c.inPlace = true
			names = append(names, c.name())
		}
	}

	return names
}
