package main

import (
	"os"
	"slices"

	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/internal/measure/stats/inference"
)

// One process differs from the next by more than an interposer costs, so each layer has several.
const (
	loneProcesses = 8
	loneRounds    = 18
	loneSeconds   = 0.05
)

// loneTenant measures what each layer costs a launch-bound PyTorch loop that has no neighbour and no ceiling.
func loneTenant(on device) {
	if on == cpu {
		showAbsent("PyTorch tenants", "a GPU")
		return
	}

	layers := append(sharingLayers(on),
		optimizedWith("a priority", "CUDA_TASK_PRIORITY=0"),
		optimizedWith("burst", "GORUN_GPU_BURST=1", computeLimit(25)))

	var nodes []*sharedNode
	for _, layer := range layers {
		node := openSharedNode(on, layer)
		defer node.close()

		nodes = append(nodes, node)
	}

	// The layers alternate, so that a slow spell of the host falls on all of them.
	var tenants []*pytorchTenant
	for range loneProcesses {
		for _, node := range nodes {
			ownTable := "GORUN_GPU_CLOCK_DIR=" + must(os.MkdirTemp(node.dir, "table"))
			tenants = append(tenants, startPyTorchTenant(node, "loop", ownTable))
		}
	}

	var measurements []measurement
	for i, tenant := range tenants {
		tenant.awaitReady(layers[i%len(layers)])
		measurements = append(measurements, func() float64 { return 1000 / call(tenant, "rate", "run", loneSeconds) })
	}

	// The host's speed changes from second to second, so a process is compared with the bare one that ran beside it.
	var bareMs []float64
	logRatios := make([][]float64, len(layers))
	for oneOfEachLayer := range slices.Chunk(measurements, len(layers)) {
		group := interleave(loneRounds, oneOfEachLayer...)
		bareMs = append(bareMs, stats.Median(group[0]))
		for layer, stepsMs := range group {
			logRatios[layer] = append(logRatios[layer], medianLogRatio(stepsMs, group[0]))
		}
	}

	show(layers[0].name, "%.2f ms a step in each process", bareMs)
	for i, layer := range layers[1:] {
		showLoneCost(layer, logRatios[i+1])
	}

	stopTenants(tenants...)
}

func optimizedWith(name string, env ...string) sharingLayer {
	layer := sharingLayer{interposer: thisBuild().optimized()}
	layer.name += " with " + name
	layer.env = append(layer.env, env...)
	return layer
}

func medianLogRatio(ours, theirs []float64) float64 {
	return stats.Median(logRatiosOf(ours, theirs))
}

// showLoneCost takes one log ratio for each of the layer's processes.
func showLoneCost(layer sharingLayer, logRatios []float64) {
	ratio, interval := inference.EstimateMean(logRatios).Ratio()
	low, high := percentOff(interval[0], 1), percentOff(interval[1], 1)

	verdict := ""
	if layer.isOptimized() {
		verdict = target("no significant cost, in an interval of ±2%", low <= 0 && high-low <= 4)
	}
	show(layer.name, "%+.1f%% (%+.1f to %+.1f) %s", percentOff(ratio, 1), low, high, verdict)
}
