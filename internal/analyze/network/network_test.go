package network

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/analyze/fit"
	"github.com/gorun/gorun/internal/measure/stats"
)

const mebibyte = 1 << 20

func mustDecode(t *testing.T, text string) *Model {
	t.Helper()

	m, err := decode(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}

	return m
}

func worldTime(m *Model, shape Shape, op fit.Operation, bytes float64) float64 {
	job := Job{Shape: shape}

	return m.Time(job, job.World(), op, bytes)
}

// publicRuns reads public nccl-tests tables, which lie beside the repository.
func publicRuns(t *testing.T, patterns ...string) []fit.Run {
	t.Helper()

	var all []fit.Run

	for _, pattern := range patterns {
		paths, _ := filepath.Glob("../../../../shared/data/nccl-tests/" + pattern)
		if len(paths) == 0 {
			t.Skip("../shared/data/nccl-tests is absent")
		}

		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}

			runs, err := fit.ReadRuns(path, strings.NewReader(string(text)), fit.Options{})
			if err != nil {
				t.Fatal(err)
			}

			all = append(all, runs...)
		}
	}

	return all
}

// fitAndReload passes the model through its file.
func fitAndReload(t *testing.T, runs []fit.Run) *Model {
	t.Helper()

	fitted, err := Fit("test", runs, 0)
	if err != nil {
		t.Fatal(err)
	}

	text, err := fitted.Model.Encode()
	if err != nil {
		t.Fatal(err)
	}

	return mustDecode(t, string(text))
}

func medianErrorPct(m *Model, run fit.Run) float64 {
	var percents []float64

	for size, measured := range run.TimesUS {
		predicted := worldTime(m, Shape{run.Nodes, run.Ranks / run.Nodes}, run.Op, float64(size))
		percents = append(percents, 100*math.Abs(predicted/measured-1))
	}

	return stats.Median(percents)
}

func TestOneNodeAndOneInterfacePredictTenFullNodes(t *testing.T) {
	m := fitAndReload(t, publicRuns(t, "h100-1x8-*", "h100-10x1-*"))

	for _, run := range publicRuns(t, "h100-10x8-*") {
		got := medianErrorPct(m, run)
		t.Logf("%s: median error %.1f%%", run.Op, got)

		if got > 20 {
			t.Fail()
		}
	}
}

func TestThePresetGivesTheMeasuredTimes(t *testing.T) {
	preset, err := Load("h100-ib")
	if err != nil {
		t.Fatal(err)
	}

	runs := publicRuns(t, "h100-1x8-*", "h100-10x*")

	for _, m := range []*Model{preset, fitAndReload(t, runs)} {
		for _, run := range runs {
			if got := medianErrorPct(m, run); got > 0.01 {
				t.Errorf("%s: %s is off by %.2f%%", m.Name, run.Source, got)
			}
		}
	}
}

func TestFittingRecoversTheLinks(t *testing.T) {
	truth := mustDecode(t, "{schema: 1, node_link: {bandwidth: 200GB/s, latency: 4us},"+
		" network: {bandwidth: 200Gb/s, latency: 12us}}")

	var runs []fit.Run

	for _, shape := range []Shape{{1, 4}, {6, 1}} {
		run := fit.Run{Op: fit.AllGather, Ranks: shape.Ranks(), Nodes: shape.Nodes, TimesUS: map[int64]float64{}}
		for size := int64(1 << 10); size <= 1<<34; size *= 4 {
			run.TimesUS[size] = worldTime(truth, shape, run.Op, float64(size))
		}

		runs = append(runs, run)
	}

	m := fitAndReload(t, runs)

	for _, op := range []fit.Operation{fit.AllReduce, fit.AllGather, fit.AllToAll} {
		got, want := worldTime(m, Shape{32, 4}, op, 64*mebibyte), worldTime(truth, Shape{32, 4}, op, 64*mebibyte)
		if math.Abs(got/want-1) > 0.03 {
			t.Errorf("%s takes %.0f µs, want %.0f; the links are %v and %v", op, got, want, m.NodeLink, m.Network)
		}
	}
}

func TestPresetsGivePlausibleTimesAtEveryShape(t *testing.T) {
	for _, name := range Presets() {
		m, err := Load(name)
		if err != nil {
			t.Fatal(err)
		}

		for _, shape := range []Shape{{1, 2}, {1, 8}, {2, 1}, {2, 8}, {3, 5}, {128, 8}, {MaxNodes, 8}} {
			for _, op := range []fit.Operation{fit.AllReduce, fit.ReduceScatter, fit.AllToAll, fit.Broadcast} {
				previous := 1.0

				// A table may dip, but not by much.
				for bytes := 8.0; bytes < 1<<36; bytes *= 8 {
					got := worldTime(m, shape, op, bytes)
					if !(got > 0.7*previous) || math.IsInf(got, 0) {
						t.Errorf("%s: %s of %g at %s takes %g µs, after %g", name, op, bytes, shape, got, previous)
					}

					previous = got
				}
			}
		}
	}
}

// The testbed is that of MCCS (SIGCOMM 2024): four hosts of two GPUs, two hosts a leaf, two spines. The figures are
// means of its published runs of a 512 MiB all-reduce. The first sets the bandwidth, and the rest are predicted.
func TestRankOrderAndRoutingOnMCCSsTestbed(t *testing.T) {
	m := mustDecode(t, `
schema: 1
node_link: {bandwidth: 25GB/s, latency: 5us}
network: {bandwidth: 5.655GB/s, latency: 5us}
switches: {nodes_per_leaf: 2, nics_per_node: 2, oversubscription: 2}`)

	for _, published := range []struct {
		gpusPerNode   int
		order         Order
		routing       Routing
		algorithmGBps float64
	}{
		{1, Topology, ECMP, 3.77},
		{1, Topology, Fair, 3.77},
		{1, Interleaved, ECMP, 2.41},
		{2, Interleaved, ECMP, 2.29},
		{2, Topology, ECMP, 4.07},
		{2, Topology, Fair, 5.99},
	} {
		job := Job{Shape{4, published.gpusPerNode}, published.order}

		got, err := m.WithRouting(published.routing).Predict(job, "all_reduce:512m")
		if err != nil {
			t.Fatal(err)
		}

		errorPct := 100 * (got.AlgorithmGBps/published.algorithmGBps - 1)
		t.Logf("%v: predicted %.2f GB/s, %+.1f%%", published, got.AlgorithmGBps, errorPct)

		if math.Abs(errorPct) > 15 {
			t.Fail()
		}
	}
}

func TestStridedGroupsShareTheUplinks(t *testing.T) {
	switches := &Switches{NodesPerLeaf: 4, NICsPerNode: 8, Oversubscription: 4, Routing: Fair}
	job := Job{Shape{16, 8}, Topology}

	for name, c := range map[string]struct {
		ranks []int
		op    fit.Operation
		want  float64
	}{
		"within a leaf":             {[]int{0, 8, 16, 24}, fit.AllReduce, 1},
		"one node under each leaf":  {[]int{0, 32, 64, 96}, fit.AllReduce, 4},
		"all-to-all of two leaves":  {[]int{0, 8, 16, 24, 32, 40, 48, 56}, fit.AllToAll, 4 * 4.0 / 7},
		"a ring through two leaves": {[]int{0, 8, 16, 24, 32, 40, 48, 56}, fit.AllGather, 1},
	} {
		if got := switches.slowdown(job, job.GroupOf(c.ranks), c.op); math.Abs(got-c.want) > 1e-9 {
			t.Errorf("%s: slowed by %g, want %g", name, got, c.want)
		}
	}
}

func TestAFilesErrorNamesItsCause(t *testing.T) {
	const good = "schema: 1\nnetwork: {bandwidth: 400Gb/s, latency: 5us}\n"

	for text, want := range map[string]string{
		"":                                       "not a cluster model",
		"# nThread 1\n 8 2 float sum":            "not a cluster model",
		"schema: 2\nnew: 1":                      "upgrade gorun",
		"schema: 1\nnetwork:\n\tlatency: 1us":    "line 3 has a tab",
		"schema: 1\nnetwork: {bandwidth: 1GB/s}": "and a latency",
		"schema: 1":                              "needs `node_link:`",
		"schema: 1\nnetwork: {latency: 1us}":     "needs a bandwidth",
		good + "node_link: {bandwidth: 400}":     `line 3: "400" is not a bandwidth`,
		good + "swiches: {}":                     "line 3: unknown key swiches",
		good + "switches: {nodes_per_leaf: 2, nics_per_node: 1, oversubscription: .nan}":  "write 2 for 2:1",
		good + "switches: {nodes_per_leaf: two}":                                          "`two` is of the wrong kind",
		good + "measured: [{op: alltoall, nodes: 2, gpus_per_node: 8, times_us: {8: 1}}]": "a link that the file lacks",
		good + "measured: [{op: alltoall, nodes: 2, gpus_per_node: 1, times_us: {8: 0}}]": "must be positive",
	} {
		if _, err := decode(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
}
