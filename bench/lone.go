package main

import (
	"os"

	"github.com/gorun/gorun/internal/measure/stats"
)

// One process differs from the next by more than an interposer costs, so each layer has several.
const (
	loneProcesses = 8
	loneRounds    = 12
	loneSeconds   = 0.05
)

// loneTenant measures what each layer costs a launch-bound PyTorch loop that has no neighbour and no ceiling.
func loneTenant(on device) {
	if on == cpu {
		showAbsent("PyTorch tenants", "a GPU")
		return
	}

	withPriority := sharingLayer{interposer: thisBuild().optimized()}
	withPriority.name += " with a priority"
	withPriority.env = append(withPriority.env, "CUDA_TASK_PRIORITY=0")
	layers := append(sharingLayers(on), withPriority)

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

	// The host's noise only adds time, so a low quantile is steadier than the median.
	stepsMs := make([][]float64, len(layers))
	for i, sample := range interleave(loneRounds, measurements...) {
		layer := i % len(layers)
		stepsMs[layer] = append(stepsMs[layer], stats.Quantile(sample, 0.25))
	}

	show(layers[0].name, "%.2f ms a step in each process", stepsMs[0])
	for i, layer := range layers[1:] {
		showLoneCost(layer, stepsMs[i+1], stepsMs[0])
	}

	stopTenants(tenants...)
}

func showLoneCost(layer sharingLayer, stepsMs, baselineMs []float64) {
	ratio, interval := pairedRatio(stepsMs, baselineMs)
	low, high := percentOff(interval[0], 1), percentOff(interval[1], 1)

	verdict := ""
	if layer.isOptimized() {
		verdict = target("no significant cost, in an interval of ±2%", low <= 0 && high-low <= 4)
	}
	show(layer.name, "%+.1f%% (%+.1f to %+.1f) %s", percentOff(ratio, 1), low, high, verdict)
}
