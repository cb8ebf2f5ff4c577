package rvq

import "github.com/gorun/gorun/plugins"

// RecordHostTime records [plugins.HostTime]. Call it just before a step's first launch: the launches are prepared in
// advance, so the rest of the step is spent inside CUDA calls and collectives.
func RecordHostTime(step *plugins.Step) {
	step.Record(plugins.HostTime, "ms", 1e3*step.Elapsed().Seconds())
}
