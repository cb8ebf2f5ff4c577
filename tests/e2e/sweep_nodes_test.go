package e2e

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/tests/kit"
)

// sweepOnTwoNodes runs a sweep with two ranks on each of two nodes, which share its directory.
func sweepOnTwoNodes(t *testing.T, dir string, args ...string) []kit.Output {
	common := append([]string{"sweep", "--device", "cpu", "--json", "--out", dir}, static(t)...)
	return runNodes(t, common, asNode(0, 2, args...), asNode(1, 2, args...))
}

func savedTrials(t *testing.T, dir string) []results.Trial {
	t.Helper()

	saved, err := archive.Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	return saved.Trials
}

func TestASweepRunsAcrossNodes(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "shared")

	// One variant dies on node 1 alone, while node 0's ranks wait for it in a collective.
	variants := "none,optimized," + kit.Saboteur("RANK=3", "CRASH=30")
	args := []string{"allreduce", "--steps", "20", "--interposer", variants}
	outputs := sweepOnTwoNodes(t, dir, append(args, "--rounds", "2")...)
	expectAll(t, outputs, 1, "rank 3 on")
	if outputs[1].Stdout != "" {
		t.Errorf("node 1 printed an answer too: %s", outputs[1].Stdout)
	}

	summary := decodeStdout[results.Summary](t, outputs[0])
	if summary.Nodes != 2 || len(summary.Comparisons) != 1 || summary.Failures[0].Trials != 2 {
		t.Errorf("%+v", summary)
	}

	outputs = sweepOnTwoNodes(t, dir, append(args, "--rounds", "3", "--resume")...)
	summary = decodeStdout[results.Summary](t, outputs[0])
	if summary.Trials != 9 || len(summary.Comparisons[0].RoundRatios) != 3 {
		t.Errorf("resumed: %+v", summary)
	}

	if ranks := savedTrials(t, dir)[0].Result.Cases[0].Ranks; len(ranks) != 4 {
		t.Errorf("a saved trial has %d ranks, want those of both nodes", len(ranks))
	}
}

func TestAProgramsSweepRunsAcrossNodes(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "shared")

	outputs := sweepOnTwoNodes(t, dir, "--rounds", "2", "--metric", `size=(\d+)`,
		"--", "sh", "-c", `[ $RANK = 0 ] && echo size=$WORLD_SIZE; echo rank $RANK`)
	expectAll(t, outputs, 0, "")

	if metric := decodeStdout[results.Summary](t, outputs[0]).Rows[0].Value; math.Abs(metric-4) > 1e-9 {
		t.Errorf("the metric is %v, want the world size of 4", metric)
	}

	log, err := os.ReadFile(filepath.Join(dir, "node-1", "logs", "round001-cell000-variant1.log"))
	if !strings.Contains(string(log), "rank 3") {
		t.Errorf("node 1 logged %q: %v", log, err)
	}
}

func TestNodesWithDifferentSweepsAreRefused(t *testing.T) {
	t.Parallel()

	common := append([]string{"sweep", "allreduce", "--out", t.TempDir()}, static(t)...)
	outputs := runNodes(t, common, asNode(0, 1), asNode(1, 1, "--rounds", "3"))
	expectAll(t, outputs, 2, "the sweep's rounds")
}

func TestASweepResumesWithNoSharedDirectory(t *testing.T) {
	t.Parallel()
	dirs := []string{t.TempDir(), t.TempDir()}

	for _, flags := range [][]string{{"--rounds", "2"}, {"--rounds", "3", "--resume"}} {
		node := func(index int) []string {
			return asNode(index, 1, slices.Concat(flags, []string{"--out", dirs[index], "--", "true"})...)
		}
		common := append([]string{"sweep", "--device", "cpu"}, static(t)...)
		expectAll(t, runNodes(t, common, node(0), node(1)), 0, "")
	}

	if trials := savedTrials(t, dirs[0]); len(trials) != 6 {
		t.Errorf("%d trials, want 6", len(trials))
	}
}
