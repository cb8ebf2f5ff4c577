package fit

import "github.com/gorun/gorun/failure"

const maxPredictions = 10_000

// Prediction is a time that was not measured.
type Prediction struct {
	Ranks int   `json:"ranks,omitempty"`
	Bytes int64 `json:"bytes"`
	// RingUS, at the measured rank count, is the fit itself.
	RingUS float64  `json:"predicted_ring_us"`
	TreeUS *float64 `json:"predicted_tree_us,omitempty"`
	// Extrapolated says that the size is outside those measured.
	Extrapolated bool `json:"extrapolated"`
}

// predict adds a prediction for each size at each rank count. Either list may be empty.
func (f *Fit) predict(sizes []int64, rankCounts []int) error {
	switch {
	case len(rankCounts) == 0:
		rankCounts = []int{f.Ranks}
	case f.Ranks == 1:
		return failure.Usagef("--predict-ranks needs a measurement of 2 ranks or more, and %s is of one", f.Source)
	case !f.canScale():
		return failure.Usagef("--predict-ranks needs the operation and the rank count, and %s does not give both; "+
			"add --op and --ranks", f.Source)
	case len(rankCounts)*len(sizes) > maxPredictions:
		return failure.Usagef("that is over the limit of %d predictions; give fewer sizes or rank counts",
			maxPredictions)
	case len(sizes) == 0:
		last := len(f.Rows) - 1
		sizes = []int64{f.Rows[0].Bytes, f.Rows[last/2].Bytes, f.Rows[last].Bytes}
	}

	for _, ranks := range rankCounts {
		for _, size := range sizes {
			f.Predictions = append(f.Predictions, f.predictOne(size, ranks))
		}
	}

	return nil
}

// canScale reports whether enough is known of the measured run to predict another rank count.
func (f *Fit) canScale() bool {
	return f.Op != "" && f.Ranks > 1
}

// predictOne assumes that the measured run was a ring, which gives the latency of one hop and the bandwidth of
// one link.
func (f *Fit) predictOne(size int64, ranks int) Prediction {
	l := f.curve.lineFor(float64(size))
	prediction := Prediction{
		Ranks:        ranks,
		Bytes:        size,
		RingUS:       l.timeAt(float64(size)),
		Extrapolated: size < f.Rows[0].Bytes || size > f.Rows[len(f.Rows)-1].Bytes,
	}

	if !f.canScale() {
		return prediction
	}

	measured := f.Op.ringCost(f.Ranks)
	timeOf := func(c cost) float64 {
		return l.alpha*c.hops/measured.hops + l.slope*float64(size)*c.traffic/measured.traffic
	}

	prediction.RingUS = timeOf(f.Op.ringCost(ranks))

	if tree, hasTree := f.Op.treeCost(ranks); hasTree {
		prediction.TreeUS = new(timeOf(tree))
	}

	return prediction
}
