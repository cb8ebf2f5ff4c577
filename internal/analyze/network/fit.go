package network

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/analyze/fit"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
)

// Fitted is a model that was made from tables, and how well its formulas alone explain each of them.
type Fitted struct {
	Schema   int           `json:"schema"`
	Name     string        `json:"name"`
	NodeLink *FittedLink   `json:"node_link,omitempty"`
	Network  *FittedLink   `json:"network,omitempty"`
	Tables   []FittedTable `json:"tables"`
	Warnings []string      `json:"warnings"`

	Model *Model `json:"-"`
}

// FittedLink is a [Link] in the units of gorun's results.
type FittedLink struct {
	GBps      float64 `json:"gbps"`
	LatencyUS float64 `json:"latency_us"`
}

// FittedTable describes one table.
type FittedTable struct {
	Op fit.Operation `json:"op"`
	Shape

	Sizes int `json:"sizes"`
	// FormulaErrorPct is the median error before the table corrects the formulas.
	FormulaErrorPct float64 `json:"formula_median_error_pct"`
}

// Fit makes a model from runs of several shapes and operations. gpusPerNode, if not 0, gives the shape of those
// that do not list their hosts.
func Fit(name string, runs []fit.Run, gpusPerNode int) (*Fitted, error) {
	m := &Model{Schema: schema, Name: name}
	f := &Fitted{Schema: results.Schema, Name: name, Warnings: []string{}, Model: m}

	var sources []string

	for _, run := range runs {
		if err := f.addRun(run, gpusPerNode); err != nil {
			return nil, failure.Usagef("cannot fit %s: %w", run.Source, err)
		}

		sources = append(sources, NameOf(run.Source))
	}

	m.Source = "fitted on " + strings.Join(slices.Compact(sources), ", ")
	m.GPUMemory = memoryFromName(m.GPU)

	f.fitNodeLink()
	f.fitNetwork()

	f.NodeLink = describeLink(m.NodeLink)
	f.Network = describeLink(m.Network)

	for _, table := range m.Measured {
		medianError := 100 * stats.Median(m.formulaErrors(table))
		f.Tables = append(f.Tables, FittedTable{table.Op, table.Shape, len(table.TimesUS), medianError})
	}

	if err := m.validate(); err != nil {
		return nil, failure.Usagef("cannot fit a cluster: %w", err)
	}

	return f, nil
}

func (f *Fitted) warn(format string, args ...any) {
	results.Warn(&f.Warnings, fmt.Sprintf(format, args...))
}

func (f *Fitted) addRun(run fit.Run, gpusPerNode int) error {
	m := f.Model

	shape, err := shapeOf(run, gpusPerNode)
	if err != nil {
		return err
	}

	for _, warning := range run.Warnings {
		f.warn("%s: %s", run.Source, warning)
	}

	m.GPU = cmp.Or(m.GPU, run.GPU)
	if run.GPU != "" && run.GPU != m.GPU {
		f.warn("%s is from %s, and other tables from %s; a model should be of one cluster", run.Source, run.GPU, m.GPU)
	}

	table := m.findTable(run.Op, shape)
	if table == nil || table.Op != run.Op {
		m.Measured = append(m.Measured, Table{Op: run.Op, Shape: shape, TimesUS: map[Bytes]float64{}})
		table = &m.Measured[len(m.Measured)-1]
	}

	for size, time := range run.TimesUS {
		if _, isRepeated := table.TimesUS[Bytes(size)]; isRepeated {
			f.warn("several files have %s at %s; for a size that they share, the first counts", run.Op, shape)

			continue
		}

		table.TimesUS[Bytes(size)] = time
	}

	return nil
}

func shapeOf(run fit.Run, gpusPerNode int) (Shape, error) {
	nodes := run.Nodes

	if nodes == 0 {
		if gpusPerNode == 0 {
			return Shape{}, fmt.Errorf("it does not list the hosts of its %d ranks; give --gpus-per-node", run.Ranks)
		}

		nodes = (run.Ranks + gpusPerNode - 1) / gpusPerNode
	}

	if run.Ranks%nodes != 0 {
		return Shape{}, fmt.Errorf("its %d ranks do not lie evenly on %d nodes; measure with as many on each",
			run.Ranks, nodes)
	}

	return Shape{Nodes: nodes, GPUsPerNode: run.Ranks / nodes}, nil
}

// memoryFromName reads a name such as "NVIDIA H100 80GB HBM3". CUDA reports about 99% of that, in GiB.
func memoryFromName(gpu string) Memory {
	match := regexp.MustCompile(`\b(\d{1,4})GB\b`).FindStringSubmatch(gpu)
	if match == nil {
		return Memory{}
	}

	gibibytes, _ := strconv.Atoi(match[1])

	return Memory{Bytes(gibibytes) << 30 * 99 / 100}
}

// bestTable returns the eligible table that sorts first, or false if there is none.
func (m *Model) bestTable(isEligible func(Table) bool, compare func(a, b Table) int) (Table, bool) {
	eligible := slices.DeleteFunc(slices.Clone(m.Measured), func(t Table) bool { return !isEligible(t) })
	if len(eligible) == 0 {
		return Table{}, false
	}

	return slices.MinFunc(eligible, compare), true
}

// compareOperations puts first those that are surely rings. An all-reduce may use a tree, or reduce in NVSwitch.
func compareOperations(a, b Table) int {
	preference := []fit.Operation{fit.AllReduce, fit.ReduceScatter, fit.AllGather}

	return cmp.Compare(slices.Index(preference, b.Op), slices.Index(preference, a.Op))
}

func (f *Fitted) fitNodeLink() {
	m := f.Model

	usesLink := func(t Table) bool { return t.GPUsPerNode > 1 }
	table, found := m.bestTable(usesLink, func(a, b Table) int {
		return cmp.Or(cmp.Compare(a.Nodes, b.Nodes), compareOperations(a, b), cmp.Compare(b.GPUsPerNode, a.GPUsPerNode))
	})

	if !found {
		f.warn("no table has several GPUs on a node, so the model is only for jobs with one")

		return
	}

	m.NodeLink = &Link{Bandwidth: table.peakBandwidth(table.Op.BusFactor(table.Ranks()))}

	if table.Nodes > 1 {
		const nvlinkLatency = 3.4 // NCCL's own figure

		m.NodeLink.Latency = nvlinkLatency

		f.warn("no table is of one node, so the node's link is at least as fast as fitted; add one")

		return
	}

	if table.Op == fit.AllReduce {
		f.warn("the node's link is fitted on all-reduce, which NVSwitch may speed up; add all-gather on one node")
	}

	m.fitLatency(m.NodeLink, table, 0)
}

func (f *Fitted) fitNetwork() {
	m := f.Model

	usesNetwork := func(t Table) bool { return t.Nodes > 1 }
	table, found := m.bestTable(usesNetwork, func(a, b Table) int {
		return cmp.Or(cmp.Compare(a.GPUsPerNode, b.GPUsPerNode), compareOperations(a, b), cmp.Compare(b.Nodes, a.Nodes))
	})

	if !found {
		f.warn("no table has several nodes, so the model is only for jobs on one")

		return
	}

	m.Network = &Link{}

	// Each table shows a bandwidth that an interface reaches at least.
	for _, other := range m.Measured {
		if usesNetwork(other) && other.GPUsPerNode == table.GPUsPerNode {
			m.Network.Bandwidth = max(m.Network.Bandwidth, other.peakBandwidth(other.networkTraffic()))
		}
	}

	if table.GPUsPerNode > 1 {
		f.warn("no table has one GPU a node, so the network is at least as fast as fitted; add one")
	}

	// A hop over the network also crosses the node, so it takes no less.
	var floor Latency
	if m.NodeLink != nil {
		floor = m.NodeLink.Latency
	}

	m.fitLatency(m.Network, table, floor)
}

// networkTraffic is the least share of the buffer that passes through each GPU's interface.
func (t Table) networkTraffic() float64 {
	gpus := float64(t.GPUsPerNode)

	switch t.Op {
	case fit.AllToAll, fit.Gather, fit.Scatter:
		return 1 - 1/float64(t.Nodes)
	case fit.SendReceive:
		return 1
	case fit.AllReduce:
		return min(t.Op.BusFactor(t.Ranks()), treeTraffic(t.Nodes)) / gpus
	default:
		return t.Op.BusFactor(t.Ranks()) / gpus
	}
}

// peakBandwidth is that of a link that carries a share of the buffer, at the table's fastest size.
func (t Table) peakBandwidth(traffic float64) Bandwidth {
	peak := 0.0
	for size, time := range t.TimesUS {
		peak = max(peak, traffic*float64(size)/time)
	}

	return Bandwidth(peak)
}

// fitLatency gives a link of the model the latency that explains a table best. The error has several minima, since
// the algorithm changes with the latency, so the search is over a grid.
func (m *Model) fitLatency(link *Link, table Table, floor Latency) {
	const (
		lowest  = 0.1
		highest = 1e5
		ratio   = 1.03
	)

	var best Latency

	leastError := math.Inf(1)

	for link.Latency = max(floor, lowest); link.Latency <= highest; link.Latency *= ratio {
		if meanError := stats.Mean(m.formulaErrors(table)); meanError < leastError {
			best = link.Latency
			leastError = meanError
		}
	}

	link.Latency = best
}

// formulaErrors returns the relative error of the formulas at each of a table's sizes.
func (m *Model) formulaErrors(table Table) []float64 {
	var relative []float64

	for _, size := range slices.Sorted(maps.Keys(table.TimesUS)) {
		predicted := m.formulas().time(table.Op, table.Shape, float64(size))
		relative = append(relative, math.Abs(predicted/table.TimesUS[size]-1))
	}

	return relative
}

func describeLink(link *Link) *FittedLink {
	if link == nil {
		return nil
	}

	return &FittedLink{GBps: float64(link.Bandwidth / gigabytesPerSecond), LatencyUS: float64(link.Latency)}
}
