package fit

import "github.com/gorun/gorun/failure"

const maxPredictions = 10_000

// Prediction is a time that was not measured.
type Prediction struct {
	Ranks int   `json:"ranks,omitempty"`
	Bytes int64 `json:"bytes"`
	// RingUS at the measured rank count is the fit itself.
	RingUS float64  `json:"predicted_ring_us"`
	TreeUS *float64 `json:"predicted_tree_us,omitempty"`
	// Extrapolated says that the size is outside those measured.
	Extrapolated bool `json:"extrapolated"`
}

// predict takes the measured run for a ring, to get the latency of one hop and the bandwidth of one link.
func (f *Fit) predict(sizes []int64, rankCounts []int) error {
	hasModel := f.Op != "" && f.Ranks > 1
	smallest, largest := f.Rows[0].Bytes, f.Rows[len(f.Rows)-1].Bytes
	switch {
	case len(rankCounts) > 0 && f.Ranks == 1:
		return failure.Usagef("--predict-ranks needs a measurement of 2 ranks or more, and %s is of one", f.Source)
	case len(rankCounts) > 0 && !hasModel:
		return failure.Usagef("--predict-ranks needs the operation and the rank count, and %s does not give both; add --op and --ranks", f.Source)
	case len(rankCounts)*len(sizes) > maxPredictions:
		return failure.Usagef("that is over the limit of %d predictions; give fewer sizes or rank counts", maxPredictions)
	case len(rankCounts) == 0:
		rankCounts = []int{f.Ranks}
	case len(sizes) == 0:
		sizes = []int64{smallest, f.Rows[(len(f.Rows)-1)/2].Bytes, largest}
	}
	for _, ranks := range rankCounts {
		for _, size := range sizes {
			l := f.curve.lineFor(float64(size))
			p := Prediction{Ranks: ranks, Bytes: size, RingUS: l.at(float64(size)), Extrapolated: size < smallest || size > largest}
			if hasModel {
				measured := f.Op.ring(f.Ranks)
				time := func(c cost) float64 {
					return l.alpha*c.hops/measured.hops + l.slope*float64(size)*c.traffic/measured.traffic
				}
				p.RingUS = time(f.Op.ring(ranks))
				if tree, has := f.Op.tree(ranks); has {
					p.TreeUS = new(time(tree))
				}
			}
			f.Predictions = append(f.Predictions, p)
		}
	}
	return nil
}
