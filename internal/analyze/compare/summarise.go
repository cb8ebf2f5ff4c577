// Package compare turns a sweep's trials into comparisons, and comparisons into a gate's verdict.
//
// Each round gives one ratio for each variant: the mean of the middle half of its turns' log ratios
// to the baseline's turns, so that a turn which something else disturbed does not count. The rounds'
// log ratios then give a t interval. Steps never count as independent, because one process differs
// from the next by more than its own steps differ.
package compare

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/units"
)

// series is one variant's trials in one cell, by round.
type series map[int]results.Trial

// pairing is a variant's rounds set against the baseline's, for one case.
type pairing struct {
	logRatios []float64
	added     map[int]float64 // by round, in the sweep's unit
}

// Summarise analyses the trials that there are, which need not be all.
func Summarise(sweep *archive.Sweep) *results.Summary {
	m := sweep.Manifest
	s := &results.Summary{
		Schema: results.Schema, Gorun: m.Gorun, Device: m.Device, Unit: m.Unit, Nodes: m.Nodes, Rounds: m.Rounds, Variants: m.Variants,
		Trials: len(sweep.Trials), Planned: m.Rounds * len(m.Cells) * len(m.Variants),
		Rows: []results.Row{}, Comparisons: []results.Comparison{}, Failures: []results.Failure{},
	}
	all := map[[2]int]series{}
	for _, t := range sweep.Trials {
		if all[[2]int{t.Cell, t.Variant}] == nil {
			all[[2]int{t.Cell, t.Variant}] = series{}
		}
		all[[2]int{t.Cell, t.Variant}][t.Round] = t
	}
	var pairings []pairing // one for each row
	for index, cell := range m.Cells {
		variants := make([]series, len(m.Variants))
		for v := range variants {
			variants[v] = all[[2]int{index, v}]
			s.Failures = append(s.Failures, variants[v].failures(cell, m.Variants[v].Label)...)
		}
		for _, c := range casesOf(variants) {
			for v, variant := range variants {
				row := variant.row(results.Row{Cell: cell, Case: c.Name, Skipped: c.Skipped, Interposer: m.Variants[v].Label, CellIndex: index, Variant: v})
				paired := pair(variants[0], variant, c.Name, m.Higher)
				if v > 0 && len(paired.logRatios) >= 2 {
					row.Comparison = compare(m, row, paired, variants[0].launchesAStep(c.Name))
				}
				s.Rows, pairings = append(s.Rows, row), append(pairings, paired)
			}
		}
	}
	var comparisons []*results.Comparison
	var estimates []stats.Estimate
	for i, row := range s.Rows {
		if row.Comparison != nil {
			comparisons, estimates = append(comparisons, row.Comparison), append(estimates, stats.EstimateMean(pairings[i].logRatios))
		}
	}
	judge(comparisons, estimates)
	for _, c := range comparisons {
		s.Comparisons = append(s.Comparisons, *c)
	}
	s.Interactions, s.Warnings = interactions(s.Rows, pairings), warnings(sweep, s)
	return s
}

func (s series) inOrder() []results.Trial {
	return slices.SortedFunc(maps.Values(s), func(a, b results.Trial) int { return cmp.Compare(a.Round, b.Round) })
}

// casesOf lists a cell's cases as its first successful trial has them.
func casesOf(variants []series) []results.Case {
	for _, variant := range variants {
		for _, t := range variant.inOrder() {
			if t.Error != "" {
				continue
			}
			cases := slices.Clone(t.Result.Cases)
			for _, name := range slices.Sorted(maps.Keys(t.Values)) {
				if !slices.ContainsFunc(cases, func(c results.Case) bool { return c.Name == name }) {
					cases = append(cases, results.Case{Name: name})
				}
			}
			return cases
		}
	}
	return nil
}

func (s series) failures(cell results.Cell, label string) []results.Failure {
	failed := slices.DeleteFunc(s.inOrder(), func(t results.Trial) bool { return t.Error == "" })
	if len(failed) == 0 {
		return nil
	}
	return []results.Failure{{Cell: cell, Interposer: label, Trials: len(failed), Error: failed[0].Error, Log: failed[0].Log}}
}

func (s series) row(row results.Row) results.Row {
	for _, t := range s.inOrder() {
		if turns := t.Values[row.Case]; len(turns) > 0 {
			row.RoundValues = append(row.RoundValues, stats.MidMean(turns))
		}
	}
	if len(row.RoundValues) > 0 {
		row.Value = math.Exp(stats.Mean(logs(row.RoundValues)))
	}
	return row
}

func (s series) launchesAStep(name string) float64 {
	for _, t := range s.inOrder() {
		for _, c := range t.Result.Cases {
			if c.Name == name && c.Steps > 0 && len(c.Ranks) > 0 {
				return float64(c.Counters["launches"]) / float64(c.Steps*len(c.Ranks))
			}
		}
	}
	return 0
}

func logs(values []float64) []float64 {
	logarithms := make([]float64, len(values))
	for i, value := range values {
		logarithms[i] = math.Log(value)
	}
	return logarithms
}

func pair(baseline, variant series, name string, higherIsBetter bool) pairing {
	p := pairing{added: map[int]float64{}}
	for _, t := range variant.inOrder() {
		ours, theirs := t.Values[name], baseline[t.Round].Values[name]
		if len(ours) == 0 || len(theirs) == 0 {
			continue
		}
		logRatio := stats.PairedLogRatio(ours, theirs)
		if higherIsBetter { // time is the inverse of a rate
			logRatio = -logRatio
		}
		p.logRatios, p.added[t.Round] = append(p.logRatios, logRatio), stats.MidMean(theirs)*math.Expm1(logRatio)
	}
	return p
}

func compare(m results.Manifest, row results.Row, paired pairing, launches float64) *results.Comparison {
	baseline, variant := m.Variants[0], m.Variants[row.Variant]
	c := &results.Comparison{Cell: row.Cell, Case: row.Case, Baseline: baseline.Label, Interposer: variant.Label, Model: variant.Model || baseline.Model}
	for _, logRatio := range paired.logRatios {
		c.RoundRatios = append(c.RoundRatios, stats.RatioOf(logRatio))
	}
	interceptsNothing := func(i results.Interposer) bool { return i.Intercepts != nil && !*i.Intercepts }
	switch {
	case interceptsNothing(baseline) || interceptsNothing(variant):
		c.Verdict = results.Void
	case c.ComputePercent != 0 && c.ComputePercent < 100 && (!baseline.IsNone() || !variant.IsNone()):
		if c.Verdict = results.Throttled; baseline.IsNone() {
			ratio, interval := stats.EstimateMean(paired.logRatios).Ratio()
			c.Share, c.ShareCI = new(100/ratio), &[2]float64{100 / interval[1], 100 / interval[0]}
		}
	case launches > 0:
		added := stats.EstimateMean(valuesByRound(paired.added))
		interval, toNS := added.Interval(), 1e6/launches
		c.AddedNS, c.AddedNSCI = new(added.Mean*toNS), &[2]float64{interval[0] * toNS, interval[1] * toNS}
	}
	return c
}

func valuesByRound(byRound map[int]float64) (values []float64) {
	for _, round := range slices.Sorted(maps.Keys(byRound)) {
		values = append(values, byRound[round])
	}
	return values
}

// judge gives each comparison its ratio from the estimate of its logarithm, and its verdict, which
// depends on how many comparisons were made.
func judge(comparisons []*results.Comparison, estimates []stats.Estimate) {
	ps := make([]float64, len(comparisons))
	for i, estimate := range estimates {
		ps[i] = estimate.P()
	}
	for i, p := range stats.Holm(ps) {
		c := comparisons[i]
		c.P, c.Significant = p, p < stats.Alpha
		c.Ratio, c.CI = estimates[i].Ratio()
		c.Visible = stats.RatioOf(estimates[i].Visible(len(comparisons))) - 1
		switch {
		case c.Verdict != "":
		case !c.Significant && (c.CI[0] > 1 || c.CI[1] < 1):
			c.Verdict = results.Unsettled
		case !c.Significant:
			c.Verdict = results.NoDifference
		case c.Ratio > 1:
			c.Verdict = results.Slower
		default:
			c.Verdict = results.Faster
		}
	}
}

func warnings(sweep *archive.Sweep, s *results.Summary) []string {
	all := append([]string{}, sweep.Manifest.Warnings...)
	counts := map[string]int{}
	for _, t := range sweep.Trials {
		for _, warning := range t.Result.Warnings {
			counts[warning]++
		}
	}
	for _, warning := range slices.Sorted(maps.Keys(counts)) {
		if !slices.Contains(sweep.Manifest.Warnings, warning) {
			all = append(all, fmt.Sprintf("in %s, %s", units.Count(counts[warning], "trial"), warning))
		}
	}
	for _, damaged := range sweep.Damaged {
		all = append(all, "left out "+damaged)
	}
	if s.Trials < s.Planned {
		all = append(all, fmt.Sprintf("only %d of %d trials are done; continue with `gorun sweep --resume`", s.Trials, s.Planned))
	}
	return all
}
