package fit

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/units"
)

// point is a size in bytes and its time in microseconds.
type point struct {
	size float64
	time float64
}

// isPlausible bounds a point so that the fit's sums of squares stay finite.
func (p point) isPlausible() bool {
	const (
		pebibyte   = 1 << 50
		nanosecond = 1e-3
		day        = 86400e6
	)

	return p.size >= 1 && p.size <= pebibyte && p.time >= nanosecond && p.time <= day
}

// gbps returns a bandwidth in GB/s.
func gbps(bytes, micros float64) float64 {
	return bytes / micros / 1e3
}

// measurement is one row of a table. A time that the row lacks is zero.
type measurement struct {
	size         float64
	outOfPlaceUS float64
	inPlaceUS    float64
	dataType     string
	reduction    string
	isWrong      bool // the collective gave wrong values
}

// table is one run of one operation, in any of the input formats. What the file does not say is zero.
type table struct {
	op    Operation
	ranks int
	nodes int
	gpu   string
	rows  []measurement
	clues clues
	onCPU bool

	groups      int    // the communicators that ran at once
	aggregated  int    // the operations in each NCCL group call
	failedCheck bool   // the run's footer reports wrong values
	unmodelled  string // the program's name, if it is one of nccl-tests' that has no [Operation]
}

func (t *table) String() string {
	name := cmp.Or(string(t.op), "an unnamed operation")
	if t.ranks > 0 {
		name += " on " + units.Count(t.ranks, "rank")
	}

	return name
}

// points returns the in-place or the out-of-place times.
func (t *table) points(inPlace bool) []point {
	var points []point

	for _, row := range t.rows {
		time := row.outOfPlaceUS
		if inPlace {
			time = row.inPlaceUS
		}

		if time > 0 {
			points = append(points, point{row.size, time})
		}
	}

	return points
}

func (t *table) wrongRows() int {
	count := 0

	for _, row := range t.rows {
		if row.isWrong {
			count++
		}
	}

	return count
}

// merge adds another run of the same operation and rank count.
func (t *table) merge(other *table) {
	t.rows = append(t.rows, other.rows...)
	t.groups = max(t.groups, other.groups)
	t.aggregated = max(t.aggregated, other.aggregated)
	t.failedCheck = t.failedCheck || other.failedCheck
}

// medianBySize sorts the points, and gives a size that was measured more than once its median time.
func medianBySize(points []point) []point {
	times := map[float64][]float64{}
	for _, p := range points {
		times[p.size] = append(times[p.size], p.time)
	}

	var distinct []point
	for _, size := range slices.Sorted(maps.Keys(times)) {
		distinct = append(distinct, point{size, stats.Median(times[size])})
	}

	return distinct
}
