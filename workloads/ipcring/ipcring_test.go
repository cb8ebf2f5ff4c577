package ipcring

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/plugins"
)

// islands is a node whose GPUs have peer access only within a group. It gives each GPU's group.
type islands []int

func (g islands) count() (int, error) {
	if g == nil {
		return 0, errors.New("no driver")
	}

	return len(g), nil
}

func (g islands) canAccess(ordinal, peer int) (bool, error) {
	return g[ordinal] == g[peer], nil
}

func TestTheRingIsSkippedWhereItCannotRun(t *testing.T) {
	ringCases := []string{barrierCase, cachedCase}

	tests := map[string]struct {
		ranks, nodes int
		gpus         islands
		skipped      []string
		reason       string
	}{
		"all GPUs are peers":             {4, 1, islands{0, 0, 0, 0}, nil, ""},
		"the ranks share one GPU":        {4, 1, islands{0}, nil, ""},
		"only unused GPUs are not peers": {2, 1, islands{0, 0, 1, 1}, nil, ""},
		"the ranks will report an error": {2, 1, nil, nil, ""},
		"no GPUs are peers":              {2, 1, islands{0, 1}, ringCases, "GPU 0 has none to GPU 1"},
		"the ring crosses sockets":       {4, 1, islands{0, 0, 1, 1}, ringCases, "GPU 0 has none to GPU 3"},
		"more ranks than GPUs":           {3, 1, islands{0, 1}, ringCases, "GPU 0 has none to GPU 1"},
		"two nodes":                      {4, 2, islands{0, 0}, ringCases, "does not cross nodes"},
		"one rank":                       {1, 1, islands{0}, Workload.Cases, "nothing to gather"},
	}

	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			job := plugins.Job{Cases: Workload.Cases, WorldSize: test.ranks, Nodes: test.nodes}
			skipped := skippedCases(job, test.gpus)

			if got := slices.Sorted(maps.Keys(skipped)); !slices.Equal(got, test.skipped) {
				t.Errorf("skipped %v, want %v", got, test.skipped)
			}
			for _, reason := range skipped {
				if !strings.Contains(reason, test.reason) {
					t.Errorf("the reason is %q, want one with %q", reason, test.reason)
				}
			}
		})
	}
}
