package compare

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/internal/measure/stats/inference"
)

// series is one variant's trials in one cell.
type series struct {
	interposer results.Interposer
	trials     []results.Trial // in the order of their rounds
}

// groupTrials returns a series for each variant of each cell.
func groupTrials(sweep *archive.Sweep) [][]series {
	cells := make([][]series, len(sweep.Manifest.Cells))
	for i := range cells {
		for _, interposer := range sweep.Manifest.Variants {
			cells[i] = append(cells[i], series{interposer: interposer})
		}
	}

	byRound := func(a, b results.Trial) int { return cmp.Compare(a.Round, b.Round) }

	for _, t := range slices.SortedFunc(slices.Values(sweep.Trials), byRound) {
		s := &cells[t.Cell][t.Variant]
		s.trials = append(s.trials, t)
	}

	return cells
}

// casesOf lists a cell's cases, as its first successful trial has them.
func casesOf(variants []series) []results.Case {
	for _, variant := range variants {
		for _, t := range variant.trials {
			if t.Error == "" {
				return casesOfTrial(t)
			}
		}
	}

	return nil
}

// casesOfTrial includes a program's case, which has a value but is not in the result.
func casesOfTrial(t results.Trial) []results.Case {
	cases := slices.Clone(t.Result.Cases)

	for _, name := range slices.Sorted(maps.Keys(t.Values)) {
		if !slices.ContainsFunc(cases, func(c results.Case) bool { return c.Name == name }) {
			cases = append(cases, results.Case{Name: name})
		}
	}

	return cases
}

// failure sums up the series' failed trials, if it has any.
func (s series) failure(cell results.Cell) (failed results.Failure, hasFailed bool) {
	failed = results.Failure{Cell: cell, Interposer: s.interposer.Label}

	for _, t := range s.trials {
		if t.Error == "" {
			continue
		}

		if failed.Trials == 0 {
			failed.Error = t.Error
			failed.Log = t.Log
		}

		failed.Trials++
	}

	return failed, failed.Trials > 0
}

// roundValues returns a case's value in each round: the mean of the middle half of its turns.
func (s series) roundValues(caseName string) []float64 {
	var values []float64

	for _, t := range s.trials {
		if turns := t.Values[caseName]; len(turns) > 0 {
			values = append(values, stats.MidMean(turns))
		}
	}

	return values
}

// launchesPerStep returns how many kernels one rank launches in a step of a case, or 0 if that is not known.
func (s series) launchesPerStep(caseName string) float64 {
	for _, t := range s.trials {
		for _, c := range t.Result.Cases {
			if c.Name == caseName && c.Steps > 0 && len(c.Ranks) > 0 {
				return float64(c.Counters["launches"]) / float64(c.Steps*len(c.Ranks))
			}
		}
	}

	return 0
}

// interceptsNothing reports whether the variant's library was found to intercept nothing. A trial's
// finding comes before the manifest's, which is of the first cell: a variable on an axis may turn a
// library off.
func (s series) interceptsNothing() bool {
	for _, t := range s.trials {
		if t.Result.Interposer.Intercepts != nil {
			return t.Result.Interposer.InterceptsNothing()
		}
	}

	return s.interposer.InterceptsNothing()
}

// isWorkload reports whether the trials are a workload's. A program's results have no cases.
func (s series) isWorkload() bool {
	return slices.ContainsFunc(s.trials, func(t results.Trial) bool { return len(t.Result.Cases) > 0 })
}

// neverLoadedDriver reports whether the trials were watched, and none was seen to load a
// CUDA driver. One sighting is enough, because a very short trial may end before it is seen.
func (s series) neverLoadedDriver() bool {
	wasWatched := slices.ContainsFunc(s.trials, func(t results.Trial) bool { return t.Driver != "" })

	return wasWatched && !slices.ContainsFunc(s.trials, loadedDriver)
}

// bypassedInterposer reports whether a program used the driver from a process without the interposer.
func (s series) bypassedInterposer() bool {
	return slices.ContainsFunc(s.trials, func(t results.Trial) bool {
		interposer := t.Result.Interposer

		return loadedDriver(t) && len(interposer.Libraries) > 0 && !interposer.Loaded
	})
}

func loadedDriver(t results.Trial) bool {
	return t.Driver != "" && t.Driver != results.NoDevice
}

// pairedRounds is one case of a variant, set against the baseline in each round that both completed.
type pairedRounds struct {
	logRatios []float64
	// added is what the variant adds to the baseline's value, in the sweep's unit, by round.
	added map[int]float64
}

func pairRounds(baseline, variant series, caseName string, higherIsBetter bool) pairedRounds {
	baselineTurns := map[int][]float64{}
	for _, t := range baseline.trials {
		baselineTurns[t.Round] = t.Values[caseName]
	}

	paired := pairedRounds{added: map[int]float64{}}

	for _, t := range variant.trials {
		ours, theirs := t.Values[caseName], baselineTurns[t.Round]
		if len(ours) == 0 || len(theirs) == 0 {
			continue
		}

		logRatio := inference.PairedLogRatio(ours, theirs)
		if higherIsBetter {
			logRatio = -logRatio // a time is the inverse of a rate
		}

		paired.logRatios = append(paired.logRatios, logRatio)
		paired.added[t.Round] = stats.MidMean(theirs) * math.Expm1(logRatio)
	}

	return paired
}

// rounds returns the numbers of the paired rounds, in order.
func (p pairedRounds) rounds() []int {
	return slices.Sorted(maps.Keys(p.added))
}

func logarithms(values []float64) []float64 {
	logs := make([]float64, len(values))
	for i, value := range values {
		logs[i] = math.Log(value)
	}

	return logs
}

func geometricMean(values []float64) float64 {
	return math.Exp(stats.Mean(logarithms(values)))
}
