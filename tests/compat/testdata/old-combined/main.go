// The release's own `combined` workload, served as a plugin under another name.
package main

import (
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/workloads/combined"
)

func main() {
	workload := combined.Workload
	workload.Name = "old-combined"
	workload.Cases = []string{combined.Workload.Name}
	plugins.ServeWorkload(workload)
}
