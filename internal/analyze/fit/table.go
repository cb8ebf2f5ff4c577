package fit

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/units"
)

// point is a size in bytes and its time in microseconds.
type point struct{ size, time float64 }

// plausible keeps the fit's sums of squares finite: at most a pebibyte, and from a nanosecond to a day.
func (p point) plausible() bool {
	return p.size >= 1 && p.size <= 1<<50 && p.time >= 1e-3 && p.time <= 86400e6
}

// table is the times of one run of one operation. What its source does not say is zero.
type table struct {
	op                  Operation
	ranks               int
	onCPU               bool
	outOfPlace, inPlace []point
	wrong               int // rows with wrong values
	clues               clues
}

// clues are what a log's rows give away about an operation that the log does not name.
type clues struct {
	// The bandwidths of the fastest row, whose ratio is the most exact.
	algorithmGBps, busGBps float64
	reduces, rooted        bool
	uncheckedInPlace       bool
}

// fits reports whether the printed bandwidths, which have two decimals, could be in this ratio.
func (c clues) fits(traffic float64) bool {
	return math.Abs(c.busGBps-traffic*c.algorithmGBps) <= 0.00501*(1+traffic)
}

func (c clues) ratio() float64 { return c.busGBps / c.algorithmGBps }

// guessOperation tells operations apart as far as their columns do.
func (t *table) guessOperation() Operation {
	switch c := t.clues; {
	case c.algorithmGBps < 0.1:
		return ""
	case c.fits(1) && c.rooted && c.reduces:
		return Reduce
	case c.fits(1) && c.rooted:
		return Broadcast
	case c.fits(1) && c.uncheckedInPlace:
		return SendReceive
	case c.fits(1) && (t.ranks != 2 || !c.reduces), c.ratio() < 1 && c.rooted:
		return ""
	case c.ratio() > 1 || c.fits(1):
		return AllReduce
	case c.reduces:
		return ReduceScatter
	case c.uncheckedInPlace:
		return AllToAll
	}
	return AllGather
}

// guessRanks returns the rank count if only one gives the printed bus bandwidth.
func (t *table) guessRanks() (ranks int) {
	const most = 1024
	for count := 2; count <= most && t.op != ""; count++ {
		if fits := t.clues.fits(t.op.ring(count).traffic); fits && ranks > 0 {
			return 0
		} else if fits {
			ranks = count
		}
	}
	return ranks
}

func (t *table) String() string {
	name := cmp.Or(string(t.op), "an unnamed operation")
	if t.ranks > 0 {
		name += " on " + units.Count(t.ranks, "rank")
	}
	return name
}

// choose returns the runs of one operation and rank count as one table, and the names of the other tables.
func choose(tables []*table, op Operation, ranks int) (chosen *table, others []string, err error) {
	for _, t := range tables {
		// The user's word fills a gap in the log, or else picks among its tables.
		if t.op == "" && (op == "" || len(tables) > 1) {
			t.op = t.guessOperation()
		}
		if t.op = cmp.Or(t.op, op); t.ranks == 0 && len(tables) > 1 {
			t.ranks = t.guessRanks()
		}
		if len(tables) == 1 && t.clues != (clues{}) { // a pasted list of devices is often cut short
			t.ranks = cmp.Or(ranks, t.ranks, t.guessRanks())
		}
		t.ranks = cmp.Or(t.ranks, ranks)
	}
	wanted := func(t *table) bool { return (op == "" || t.op == op) && (ranks == 0 || t.ranks == ranks) }
	at := slices.IndexFunc(tables, func(t *table) bool { return wanted(t) && t.op == AllReduce })
	if at < 0 {
		at = slices.IndexFunc(tables, wanted)
	}
	names := map[string]bool{}
	for i, t := range tables {
		if at < 0 || t.op != tables[at].op || t.ranks != tables[at].ranks {
			names[t.String()] = true
		} else if chosen = tables[at]; i != at {
			chosen.outOfPlace, chosen.inPlace, chosen.wrong = append(chosen.outOfPlace, t.outOfPlace...), append(chosen.inPlace, t.inPlace...), chosen.wrong+t.wrong
		}
	}
	const mostNamed = 12
	if others = slices.Sorted(maps.Keys(names)); len(others) > mostNamed {
		others = append(others[:mostNamed], "more")
	}
	if chosen == nil {
		return nil, nil, fmt.Errorf("it has no table that matches --op and --ranks, only %s", strings.Join(others, ", "))
	}
	return chosen, others, nil
}

// bySize sorts the points, and gives a size that was measured more than once its median time.
func bySize(points []point) (distinct []point) {
	times := map[float64][]float64{}
	for _, p := range points {
		times[p.size] = append(times[p.size], p.time)
	}
	for _, size := range slices.Sorted(maps.Keys(times)) {
		distinct = append(distinct, point{size, stats.Median(times[size])})
	}
	return distinct
}
