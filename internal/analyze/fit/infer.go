package fit

import (
	"cmp"
	"math"
)

// clues are what a log's rows reveal of an operation or a rank count that the log does not state.
// They come from the fastest row, where the ratio of the printed bandwidths is the most precise.
type clues struct {
	algorithmGBps float64
	busGBps       float64
	// parts is the size over the bytes in the count column: the rank count, where each rank has a part, or else 1.
	parts            int
	reduces          bool
	hasRoot          bool
	uncheckedInPlace bool // nccl-tests cannot check an all-to-all or a send-receive in place
}

func (c clues) busFactor() float64 {
	return c.busGBps / c.algorithmGBps
}

// allowBusFactor reports whether the printed bandwidths, which have two decimals, could be in this ratio.
func (c clues) allowBusFactor(factor float64) bool {
	const roundingError = 0.00501

	return math.Abs(c.busGBps-factor*c.algorithmGBps) <= roundingError*(1+factor)
}

// inferMissing fills in each table's operation and rank count, from its rows or from the options.
// With one table the options describe it. With several they pick among them, so the rows come first.
func inferMissing(tables []*table, options Options) {
	isOnlyTable := len(tables) == 1

	for _, t := range tables {
		if t.op == "" && (options.Op == "" || !isOnlyTable) {
			t.op = t.inferOperation()
		}

		t.op = cmp.Or(t.op, options.Op)

		// A pasted list of devices is often cut short, so --ranks overrides it.
		if isLog := t.clues != (clues{}); isOnlyTable && isLog {
			t.ranks = cmp.Or(options.Ranks, t.ranks)
		}

		if t.ranks == 0 {
			t.ranks = cmp.Or(t.inferRanks(), options.Ranks)
		}
	}
}

// inferOperation tells operations apart by their columns. It returns "" where several would print the same.
func (t *table) inferOperation() Operation {
	const minGBps = 0.1 // below this, two decimals say too little

	switch c := t.clues; {
	case c.algorithmGBps < minGBps:
		return ""
	case c.allowBusFactor(1):
		return t.inferOperationOfFactorOne()
	case c.busFactor() > 1:
		return AllReduce
	case c.hasRoot: // gather or scatter
		return ""
	case c.busGBps == 0: // on one rank, most operations have no bus traffic
		return ""
	case c.reduces:
		return ReduceScatter
	case c.uncheckedInPlace:
		return AllToAll
	default:
		return AllGather
	}
}

// inferOperationOfFactorOne chooses among the operations whose two bandwidths are equal.
func (t *table) inferOperationOfFactorOne() Operation {
	switch c := t.clues; {
	case c.hasRoot && c.reduces:
		return Reduce
	case c.hasRoot:
		return Broadcast
	case c.uncheckedInPlace:
		return SendReceive
	case c.reduces && t.ranks == 2:
		return AllReduce
	default:
		return ""
	}
}

// inferRanks returns the rank count that gives the printed bus bandwidth, or 0 if several do.
func (t *table) inferRanks() int {
	const maxRanks = 1024

	if t.op == "" {
		return 0
	}

	if parts := t.clues.parts; parts > 1 && t.clues.allowBusFactor(t.op.BusFactor(parts)) {
		return parts
	}

	found := 0

	for ranks := 2; ranks <= maxRanks; ranks++ {
		if !t.clues.allowBusFactor(t.op.BusFactor(ranks)) {
			continue
		}

		if found > 0 {
			return 0
		}

		found = ranks
	}

	return found
}
