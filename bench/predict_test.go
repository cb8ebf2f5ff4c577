package main

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/gorun/gorun/internal/analyze/fit"
	"github.com/gorun/gorun/internal/analyze/network"
)

func TestThePlaybooksClusterGivesItsMeasuredAllReduce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cluster.yaml")
	if err := os.WriteFile(path, []byte(playbookCluster()), 0o644); err != nil {
		t.Fatal(err)
	}

	model, err := network.Load(path)
	if err != nil {
		t.Fatal(err)
	}

	const bytes = 256 << 20
	job := network.Job{Shape: network.Shape{Nodes: 32, GPUsPerNode: 8}}
	timeUS := model.Time(job, job.World(), fit.AllReduce, bytes)

	if busGBPerSecond := bytes * 2.0 * 255 / 256 / timeUS / 1e3; math.Abs(busGBPerSecond-64.9) > 0.1 {
		t.Errorf("the bus bandwidth on 32 nodes is %.1f GB/s, want 64.9", busGBPerSecond)
	}
}
