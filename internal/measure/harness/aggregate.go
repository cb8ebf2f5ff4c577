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

const (
	// minRate is a rate whose reciprocal is still safely finite.
	minRate = 1e-100

	// flopsPerMSInTFLOPS is one TFLOP/s, in FLOPs per millisecond.
	flopsPerMSInTFLOPS = 1e9
)

// aggregate combines all ranks' reports, in rank order, into the result of a case. It modifies the reports.
func aggregate(name string, reports []rankReport) *results.Case {
	stepMS := summariseMS(slowestRankPerStep(reports))
	c := &results.Case{
		Name:       name,
		Steps:      len(reports[0].Samples.StepNS),
		MSPerStep:  &stepMS,
		Counters:   map[string]int64{},
		Metrics:    meanMetrics(reports),
		Efficiency: efficiency(reports, stepMS.Median),
		Telemetry:  combineTelemetry(reports),
		Contended:  isContended(reports),
		Stragglers: []int{},
	}

	// This comes first, because it needs each rank's communication time with the waiting still in it.
	lateMS := stragglerDelays(reports, stepMS.Median, c.Contended)
	splitOffWaiting(reports)

	for i, report := range reports {
		rank := summariseRank(report)
		rank.LateMS = lateMS[i]
		c.Ranks = append(c.Ranks, rank)

		if rank.LateMS > 0 {
			c.Stragglers = append(c.Stragglers, rank.Rank)
		}
		for counter, count := range rank.Counters {
			c.Counters[counter] += count
		}
	}

	c.Phases = meanPhases(c.Ranks)
	setVerification(c, reports)
	return c
}

// slowestRankPerStep returns the job's time for each step.
func slowestRankPerStep(reports []rankReport) []int64 {
	slowest := make([]int64, len(reports[0].Samples.StepNS))
	for _, report := range reports {
		for step, ns := range report.Samples.StepNS {
			slowest[step] = max(slowest[step], ns)
		}
	}
	return slowest
}

func summariseRank(report rankReport) results.Rank {
	measured := report.Samples
	rank := report.Rank
	rank.Steps = len(measured.StepNS)
	rank.MSPerStep = summariseMS(measured.StepNS)
	rank.PeakBytes = measured.PeakBytes

	rank.Counters = map[string]int64{} // an object in JSON, even if empty
	maps.Copy(rank.Counters, measured.Counters)

	rank.PhaseMS = map[string]stats.Summary{}
	for name, times := range measured.PhaseNS {
		rank.PhaseMS[name] = summariseMS(times)
	}

	rank.Metrics = map[string]results.Metric{}
	for name, metric := range measured.Metrics {
		rank.Metrics[name] = results.Metric{Unit: metric.Unit, Summary: stats.Summarise(metric.Values)}
	}

	if rank.Telemetry != nil {
		telemetry := *rank.Telemetry
		telemetry.PCIeSeries = nil // only the case has the series
		rank.Telemetry = &telemetry
	}
	return rank
}

// setVerification records the first wrong answer. Without one, the case is verified only if every rank was checked.
func setVerification(c *results.Case, reports []rankReport) {
	allChecked := true
	for _, report := range reports {
		allChecked = allChecked && report.Checked
		c.WrongValues += report.WrongValues
		if c.Wrong == "" && report.Wrong != "" {
			c.Wrong = fmt.Sprintf("rank %d on %s: %s", report.Rank.Rank, report.Rank.Host, report.Wrong)
		}
	}

	if allChecked || c.Wrong != "" {
		c.Verified = new(c.Wrong == "")
	}
}

// combineTelemetry counts each GPU once, however many ranks use it.
func combineTelemetry(reports []rankReport) *results.Telemetry {
	byGPU := map[string]*results.Telemetry{}
	for _, report := range reports {
		if report.Rank.Telemetry != nil {
			byGPU[report.Rank.GPU] = report.Rank.Telemetry
		}
	}
	return results.CombineTelemetry(slices.Collect(maps.Values(byGPU)))
}

func allHavePhase(reports []rankReport, phase string) bool {
	return !slices.ContainsFunc(reports, func(report rankReport) bool { return report.Samples.PhaseNS[phase] == nil })
}

// splitOffWaiting divides each rank's communication phase into the collective itself and waiting for other ranks. It
// needs no common clock: the last rank to reach a collective waits for nobody, so the shortest communication time in
// a step is the collective's own, and whatever another rank takes beyond that is waiting.
func splitOffWaiting(reports []rankReport) {
	if len(reports) < 2 || !allHavePhase(reports, plugins.Communication) {
		return
	}

	shortest := slices.Clone(reports[0].Samples.PhaseNS[plugins.Communication])
	for _, report := range reports {
		for step, ns := range report.Samples.PhaseNS[plugins.Communication] {
			shortest[step] = min(shortest[step], ns)
		}
	}

	for _, report := range reports {
		phases := report.Samples.PhaseNS
		waiting := resize(phases[results.Waiting], len(shortest))
		for step, ns := range phases[plugins.Communication] {
			waiting[step] += ns - shortest[step]
		}
		phases[results.Waiting] = waiting
		phases[plugins.Communication] = shortest
	}
}

// meanPhases returns each phase's mean time over the ranks, and its highest memory peak.
func meanPhases(ranks []results.Rank) map[string]results.Phase {
	phases := map[string]results.Phase{}
	for _, rank := range ranks {
		for name, ms := range rank.PhaseMS {
			phase := phases[name]
			phase.MS += ms.Mean / float64(len(ranks))

			peak, hasPeak := rank.PeakBytes[name]
			if hasPeak && (phase.PeakBytes == nil || peak > *phase.PeakBytes) {
				phase.PeakBytes = &peak
			}
			phases[name] = phase
		}
	}
	return phases
}

func meanMetrics(reports []rankReport) map[string]results.Metric {
	seriesByName := map[string][]series{}
	for _, report := range reports {
		for name, metric := range report.Samples.Metrics {
			seriesByName[name] = append(seriesByName[name], metric)
		}
	}

	metrics := map[string]results.Metric{}
	for name, ranks := range seriesByName {
		metrics[name] = results.Metric{Unit: ranks[0].Unit, Summary: stats.Summarise(meanPerStep(ranks))}
	}
	return metrics
}

// meanPerStep averages a metric over the ranks, step by step. A rate takes the harmonic mean, so that it remains the
// amount divided by the ranks' mean time.
func meanPerStep(ranks []series) []float64 {
	// Each transform is its own inverse.
	transform := func(value float64) float64 { return value }
	if arePositiveRates(ranks) {
		transform = func(value float64) float64 { return 1 / value }
	}

	// A running mean cannot overflow, as a sum could. Ranks may have recorded different numbers of values.
	var means, counts []float64
	for _, rank := range ranks {
		for step, value := range rank.Values {
			if step == len(means) {
				means = append(means, 0)
				counts = append(counts, 0)
			}
			counts[step]++
			means[step] += (transform(value) - means[step]) / counts[step]
		}
	}

	for step, mean := range means {
		means[step] = transform(mean)
	}
	return means
}

func arePositiveRates(ranks []series) bool {
	for _, rank := range ranks {
		if !strings.HasSuffix(rank.Unit, "/s") || slices.Min(rank.Values) < minRate {
			return false
		}
	}
	return true
}

// efficiency sums the ranks' declared work and gives its rate per device. It returns nil if none was declared.
func efficiency(reports []rankReport, stepMS float64) *results.Efficiency {
	var total *results.Efficiency
	for _, report := range reports {
		if report.Work == nil {
			continue
		}
		if total == nil {
			total = &results.Efficiency{Precision: report.Work.Precision}
		}
		total.FLOPs += report.Work.FLOPs
		total.RecomputedFLOPs += report.Work.RecomputedFLOPs
	}
	if total == nil || stepMS == 0 {
		return nil
	}

	total.TFLOPS = total.FLOPs / flopsPerMSInTFLOPS / stepMS / float64(countDevices(reports))
	return total
}

// countDevices counts the GPUs that the ranks use. On the CPU driver, each host is one device.
func countDevices(reports []rankReport) int {
	type device struct{ host, gpu string }
	devices := map[device]bool{}
	for _, report := range reports {
		devices[device{host: report.Rank.Host, gpu: report.Rank.GPU}] = true
	}
	return len(devices)
}
