package network

import (
	"maps"
	"math"
	"slices"

	"github.com/gorun/gorun/internal/analyze/fit"
)

// Table is one operation's measured times at one shape.
type Table struct {
	Op    fit.Operation `yaml:"op"`
	Shape `yaml:",inline"`

	// TimesUS holds microseconds by size.
	TimesUS map[Bytes]float64 `yaml:"times_us"`
}

// regime separates the shapes at which NCCL works differently, so that no table corrects a shape across that line.
type regime int

const (
	oneNode regime = iota
	twoNodeAllReduce
	severalNodes
)

func regimeOf(op fit.Operation, shape Shape) regime {
	switch {
	case shape.Nodes == 1:
		return oneNode
	case shape.Nodes == 2 && op == fit.AllReduce:
		return twoNodeAllReduce
	default:
		return severalNodes
	}
}

// correction returns the factor that takes the formulas' time to the measured one. It is interpolated over the node
// count for each measured number of GPUs a node, and then over that number.
func (m *Model) correction(op fit.Operation, shape Shape, bytes float64) float64 {
	// By GPUs a node, and then by the logarithm of the node count.
	ratios := map[float64]map[float64]float64{}

	for _, table := range m.Measured {
		if regimeOf(op, table.Shape) != regimeOf(op, shape) {
			continue
		}

		gpus := float64(table.GPUsPerNode)
		if ratios[gpus] == nil {
			ratios[gpus] = map[float64]float64{}
		}

		ratios[gpus][math.Log(float64(table.Nodes))] = m.measuredRatio(op, table.Shape, bytes)
	}

	byGPUs := map[float64]float64{}

	// Between two GPUs nothing beats a ring, so what NVSwitch gains at eight does not carry over.
	if op == fit.AllReduce && shape.Nodes == 1 {
		byGPUs[2] = 1
	}

	for gpus, byNodes := range ratios {
		ratio := interpolate(byNodes, math.Log(float64(shape.Nodes)))

		// Time that a fuller node loses does not grow when fewer interfaces make the collective longer.
		if shape.Nodes > 1 && int(gpus) > shape.GPUsPerNode {
			fuller := m.formulas().time(op, Shape{shape.Nodes, int(gpus)}, bytes)
			ratio = 1 + (ratio-1)*min(1, fuller/m.formulas().time(op, shape, bytes))
		}

		byGPUs[gpus] = ratio
	}

	if len(byGPUs) == 0 {
		return 1
	}

	return interpolate(byGPUs, float64(shape.GPUsPerNode))
}

// measuredRatio returns the measurement over the formula at a measured shape, or 1 if only other operations were
// measured there. Beyond the measured sizes, the nearest one's ratio holds.
func (m *Model) measuredRatio(op fit.Operation, shape Shape, bytes float64) float64 {
	table := m.findTable(op, shape)
	if table == nil {
		return 1
	}

	below, above := neighbours(table.TimesUS, Bytes(bytes))
	ratios := map[float64]float64{}

	for _, size := range []Bytes{below, above} {
		ratios[math.Log(float64(size))] = table.TimesUS[size] / m.formulas().time(op, shape, float64(size))
	}

	return interpolate(ratios, math.Log(bytes))
}

// findTable returns the operation's table, else that of its mirror image, which moves the same bytes, else nil.
func (m *Model) findTable(op fit.Operation, shape Shape) *Table {
	mirrors := map[fit.Operation]fit.Operation{
		fit.AllGather: fit.ReduceScatter, fit.ReduceScatter: fit.AllGather,
		fit.Broadcast: fit.Reduce, fit.Reduce: fit.Broadcast,
		fit.Gather: fit.Scatter, fit.Scatter: fit.Gather,
	}

	for _, wanted := range []fit.Operation{op, mirrors[op]} {
		at := slices.IndexFunc(m.Measured, func(t Table) bool { return t.Op == wanted && t.Shape == shape })
		if at >= 0 {
			return &m.Measured[at]
		}
	}

	return nil
}

// neighbours returns the keys on either side of x. Outside their range, both are the nearest key.
func neighbours[K ~int64 | ~float64](values map[K]float64, x K) (below, above K) {
	keys := slices.Sorted(maps.Keys(values))
	at, _ := slices.BinarySearch(keys, x)

	return keys[max(at-1, 0)], keys[min(at, len(keys)-1)]
}

// interpolate is linear between the keys, and constant beyond them.
func interpolate(values map[float64]float64, x float64) float64 {
	below, above := neighbours(values, x)
	if below == above {
		return values[below]
	}

	return values[below] + (values[above]-values[below])*(x-below)/(above-below)
}
