package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gorun/gorun/internal/results"
	"github.com/gorun/gorun/internal/stats"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
)

// record is what one rank has measured of a case.
type record struct {
	stepNS   []int64
	phaseNS  map[string][]int64
	counters map[string]int64
	batchNS  int64 // the latest batch's time
}

func (r *record) add(response *pluginpb.RunResponse) {
	if r.counters == nil {
		r.phaseNS, r.counters = map[string][]int64{}, map[string]int64{}
	}
	r.stepNS = append(r.stepNS, response.GetStepNs()...)
	for _, phase := range response.GetPhases() {
		r.phaseNS[phase.GetName()] = append(r.phaseNS[phase.GetName()], phase.GetStepNs()...)
	}
	for name, count := range response.GetCounters() {
		r.counters[name] += count
	}
}

// contribution is what a rank sends to rank 0.
type contribution struct {
	Rank    results.Rank
	StepNS  []int64
	Checked bool
	Wrong   string
}

// Finish has the last step's answer checked, if asked to, and gathers every rank's figures. The
// case is nil on a node that does not hold rank 0. A wrong answer is in the case, not the error.
func (m *Measurement) Finish(ctx context.Context, verify bool) (*results.Case, error) {
	own := make([]contribution, len(m.records))
	err := m.session.each(ctx, "verifying case "+m.name, 0, func(ctx context.Context, d *driver) error {
		own[d.index] = contribution{Rank: m.summarise(d), StepNS: m.records[d.index].stepNS}
		if !verify {
			return nil
		}
		response, err := d.Workload.Verify(ctx, &pluginpb.VerifyRequest{Case: m.name})
		switch status.Code(err) {
		case codes.OK, codes.Unimplemented:
			own[d.index].Checked = response.GetChecked()
		case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
			return err
		default:
			own[d.index].Checked, own[d.index].Wrong = true, host.Message(err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var gathered *results.Case
	err = m.session.each(ctx, "gathering case "+m.name, 0, func(ctx context.Context, d *driver) error {
		encoded, err := json.Marshal(own[d.index])
		if err != nil {
			return err
		}
		values, err := d.store.Gather(ctx, "figures", encoded)
		if err != nil || d.rank != 0 {
			return err
		}
		all := make([]contribution, len(values))
		for rank, value := range values {
			if err := json.Unmarshal(value, &all[rank]); err != nil {
				return fmt.Errorf("the figures of rank %d: %w", rank, err)
			}
		}
		gathered = aggregate(m.name, all)
		return nil
	})
	return gathered, err
}

func (m *Measurement) summarise(d *driver) results.Rank {
	r := m.records[d.index]
	rank := results.Rank{
		Rank: d.rank, Host: launcher.Hostname(), GPU: d.GPU, Steps: len(r.stepNS), MSPerStep: inMilliseconds(r.stepNS),
		PhaseMS: map[string]stats.Summary{}, Counters: r.counters, Telemetry: m.recorder.Summary(d.GPU),
	}
	for name, times := range r.phaseNS {
		rank.PhaseMS[name] = inMilliseconds(times)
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

func aggregate(name string, all []contribution) *results.Case {
	c := &results.Case{Name: name, Steps: len(all[0].StepNS), Counters: map[string]int64{}}
	slowest := make([]int64, c.Steps)
	checked := true
	var ownTimes []float64
	gpus := map[string]*results.Telemetry{}
	for _, part := range all {
		for step, ns := range part.StepNS {
			slowest[step] = max(slowest[step], ns)
		}
		rank := part.Rank
		rank.Counters = maps.Collect(maps.All(rank.Counters)) // an object in JSON, even if empty
		for counter, count := range rank.Counters {
			c.Counters[counter] += count
		}
		own, computes := rank.PhaseMS[plugins.Compute]
		if !computes {
			own = rank.MSPerStep
		}
		ownTimes = append(ownTimes, own.Median)
		if checked = checked && part.Checked; c.Wrong == "" && part.Wrong != "" {
			c.Wrong = fmt.Sprintf("rank %d on %s: %s", rank.Rank, rank.Host, part.Wrong)
		}
		if rank.Telemetry != nil {
			gpus[rank.GPU] = new(*rank.Telemetry)
			rank.Telemetry.PCIeSeries = nil // it stands once, in the case
		}
		c.Ranks = append(c.Ranks, rank)
	}
	c.MSPerStep, c.Stragglers = new(inMilliseconds(slowest)), stats.Stragglers(ownTimes)
	if checked || c.Wrong != "" {
		c.Verified = new(c.Wrong == "")
	}
	c.Telemetry = results.CombineTelemetry(slices.Collect(maps.Values(gpus)))
	return c
}
