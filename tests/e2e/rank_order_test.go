package e2e

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

func TestRankOrder(t *testing.T) {
	t.Parallel()

	interleaved := []string{"top.b.n0", "top.a.n1", "top.b.n2", "top.a.n3"}

	for name, c := range map[string]struct {
		// words follow `env`, with NODE and ADDRESS for each node's own, and GORUN for gorun and its common flags.
		words    string
		want     string // each node's rank
		onStderr string
	}{
		"pods": {
			words: "JOB_COMPLETION_INDEX=NODE GORUN_TOPOLOGY_ADDR=ADDRESS SLURM_TOPOLOGY_ADDR=a.b GORUN",
			want:  "0213",
		},
		"Kubeflow, and Slurm's variable": {words: "PET_NODE_RANK=NODE SLURM_TOPOLOGY_ADDR=ADDRESS GORUN", want: "0213"},
		"nodes without ranks": {
			words: "GORUN_TOPOLOGY_ADDR=ADDRESS GORUN --rdzv-backend c10d --rdzv-conf is_host=ISFIRST",
			want:  "0213",
		},
		"the given order": {
			words: "PET_NODE_RANK=NODE GORUN_TOPOLOGY_ADDR=ADDRESS GORUN --rank-order given",
			want:  "0123",
		},
		"an explicit rank": {
			words:    "GORUN_TOPOLOGY_ADDR=ADDRESS GORUN --node-rank NODE",
			want:     "0123",
			onStderr: "--node-rank wins",
		},
		"an explicit rank under c10d": {
			words:    "GORUN_TOPOLOGY_ADDR=ADDRESS GORUN --node-rank NODE --rdzv-backend c10d",
			want:     "0123",
			onStderr: "--node-rank wins",
		},
		"Slurm without a topology": {
			words:    "PET_NODE_RANK=NODE SLURM_TOPOLOGY_ADDR=node GORUN",
			want:     "0123",
			onStderr: "this node's switch is not known",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			gorun := append([]string{kit.Gorun()}, static(t, "--nnodes", "4", "--rank-order", "topology")...)

			var nodes [][]string
			for node, address := range interleaved {
				own := strings.NewReplacer("=NODE", "="+strconv.Itoa(node), " NODE", " "+strconv.Itoa(node),
					"ADDRESS", address, "ISFIRST", strconv.FormatBool(node == 0))
				words := strings.Fields(own.Replace(c.words))
				at := slices.Index(words, "GORUN")

				nodes = append(nodes, slices.Concat(words[:at], gorun, words[at+1:], []string{"printenv", "RANK"}))
			}

			outputs := runTogether(t, []string{"env"}, nodes...)
			expectAll(t, outputs, 0, c.onStderr)

			got := ""
			for _, output := range outputs {
				got += strings.TrimSpace(output.Stdout)
			}
			if got != c.want {
				t.Errorf("the nodes have the ranks %s, want %s", got, c.want)
			}
		})
	}
}
