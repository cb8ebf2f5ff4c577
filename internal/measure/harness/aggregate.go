package harness

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/plugins"
)

// smallestRate has a reciprocal that is still finite.
const smallestRate = 1e-100

// A rank that is late by less than this share of a step is no straggler, however short its own part.
const leastLateness = 0.02

// contribution is what a rank sends to rank 0.
type contribution struct {
	Rank        results.Rank // who it is, and its telemetry
	Record      record
	Work        *results.Efficiency
	Checked     bool
	Wrong       string
	WrongValues int64
}

func aggregate(name string, all []contribution) *results.Case {
	c := &results.Case{Name: name, Steps: len(all[0].Record.StepNS), Counters: map[string]int64{}}
	slowest := make([]int64, c.Steps)
	for _, part := range all {
		for step, ns := range part.Record.StepNS {
			slowest[step] = max(slowest[step], ns)
		}
	}
	c.MSPerStep = new(inMilliseconds(slowest))
	c.Stragglers = stats.Stragglers(ownTimes(all), leastLateness*c.MSPerStep.Median)
	splitOffWaiting(all)

	checked, gpus := true, map[string]*results.Telemetry{}
	for _, part := range all {
		rank := part.summary()
		for counter, count := range rank.Counters {
			c.Counters[counter] += count
		}
		if checked = checked && part.Checked; c.Wrong == "" && part.Wrong != "" {
			c.Wrong = fmt.Sprintf("rank %d on %s: %s", rank.Rank, rank.Host, part.Wrong)
		}
		if c.WrongValues += part.WrongValues; rank.Telemetry != nil {
			gpus[rank.GPU] = new(*rank.Telemetry)
			rank.Telemetry.PCIeSeries = nil // it stands once, in the case
		}
		c.Ranks = append(c.Ranks, rank)
	}
	if checked || c.Wrong != "" {
		c.Verified = new(c.Wrong == "")
	}
	c.Telemetry = results.CombineTelemetry(slices.Collect(maps.Values(gpus)))
	c.Phases, c.Metrics, c.Efficiency = meanPhases(c.Ranks), meanMetrics(all), totalWork(all, c.MSPerStep.Median)
	return c
}

func (part contribution) summary() results.Rank {
	rank, r := part.Rank, part.Record
	rank.Steps, rank.MSPerStep, rank.PeakBytes = len(r.StepNS), inMilliseconds(r.StepNS), r.PeakBytes
	rank.Counters = maps.Collect(maps.All(r.Counters)) // an object in JSON, even if empty
	rank.PhaseMS, rank.Metrics = map[string]stats.Summary{}, map[string]results.Metric{}
	for name, times := range r.PhaseNS {
		rank.PhaseMS[name] = inMilliseconds(times)
	}
	for name, metric := range r.Metrics {
		rank.Metrics[name] = results.Metric{Unit: metric.Unit, Summary: stats.Summarise(metric.Values)}
	}
	return rank
}

func inMilliseconds(nanoseconds []int64) stats.Summary {
	sample := make([]float64, len(nanoseconds))
	for i, ns := range nanoseconds {
		sample[i] = float64(ns) / 1e6
	}
	return stats.Summarise(sample)
}

func allHave(all []contribution, phase string) bool {
	return !slices.ContainsFunc(all, func(part contribution) bool { return part.Record.PhaseNS[phase] == nil })
}

// ownTimes returns each rank's median time apart from its peers: computing, or else not communicating.
func ownTimes(all []contribution) (medians []float64) {
	computes := allHave(all, plugins.Compute)
	for _, part := range all {
		own := part.Record.PhaseNS[plugins.Compute]
		if !computes {
			own = slices.Clone(part.Record.StepNS)
			for step, ns := range part.Record.PhaseNS[plugins.Communication] {
				own[step] -= ns
			}
		}
		medians = append(medians, inMilliseconds(own).Median)
	}
	return medians
}

// splitOffWaiting needs no common clock: the last rank to reach a collective waits for nobody, so the
// step's shortest communication is the collective's own time, and the rest of any other is waiting.
func splitOffWaiting(all []contribution) {
	if len(all) < 2 || !allHave(all, plugins.Communication) {
		return
	}
	shortest := slices.Clone(all[0].Record.PhaseNS[plugins.Communication])
	for _, part := range all {
		for step, ns := range part.Record.PhaseNS[plugins.Communication] {
			shortest[step] = min(shortest[step], ns)
		}
	}
	for _, part := range all {
		phases := part.Record.PhaseNS
		waiting := padded(phases[results.Waiting], len(shortest))
		for step, ns := range phases[plugins.Communication] {
			waiting[step] += ns - shortest[step]
		}
		phases[results.Waiting], phases[plugins.Communication] = waiting, shortest
	}
}

func meanPhases(ranks []results.Rank) map[string]results.Phase {
	phases := map[string]results.Phase{}
	for _, rank := range ranks {
		for name, ms := range rank.PhaseMS {
			phase := phases[name]
			phase.MS += ms.Mean / float64(len(ranks))
			if peak, known := rank.PeakBytes[name]; known && (phase.PeakBytes == nil || peak > *phase.PeakBytes) {
				phase.PeakBytes = &peak
			}
			phases[name] = phase
		}
	}
	return phases
}

func meanMetrics(all []contribution) map[string]results.Metric {
	byRank := map[string][]series{}
	for _, part := range all {
		for name, metric := range part.Record.Metrics {
			byRank[name] = append(byRank[name], metric)
		}
	}
	metrics := map[string]results.Metric{}
	for name, ranks := range byRank {
		metrics[name] = results.Metric{Unit: ranks[0].Unit, Summary: stats.Summarise(stepMeans(ranks))}
	}
	return metrics
}

// stepMeans averages a rate by its inverse, so that it stays the amount over the ranks' mean time.
func stepMeans(ranks []series) (means []float64) {
	scale := func(value float64) float64 { return 1 / value }
	if slices.ContainsFunc(ranks, func(s series) bool { return !strings.HasSuffix(s.Unit, "/s") || slices.Min(s.Values) < smallestRate }) {
		scale = func(value float64) float64 { return value }
	}
	var counts []float64
	for _, rank := range ranks {
		for step, value := range rank.Values {
			if step == len(means) {
				means, counts = append(means, 0), append(counts, 0)
			}
			counts[step]++
			means[step] += (scale(value) - means[step]) / counts[step]
		}
	}
	for step, mean := range means {
		means[step] = scale(mean)
	}
	return means
}

func totalWork(all []contribution, stepMS float64) (total *results.Efficiency) {
	devices := map[[2]string]bool{}
	for _, part := range all {
		devices[[2]string{part.Rank.Host, part.Rank.GPU}] = true
		if part.Work == nil {
			continue
		} else if total == nil {
			total = &results.Efficiency{Precision: part.Work.Precision}
		}
		total.FLOPs += part.Work.FLOPs
		total.RecomputedFLOPs += part.Work.RecomputedFLOPs
	}
	if total == nil || stepMS == 0 {
		return nil
	}
	total.TFLOPS = total.FLOPs / 1e9 / stepMS / float64(len(devices))
	return total
}
