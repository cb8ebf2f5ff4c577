package sweep

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gorun/gorun/internal/hardware"
	"github.com/gorun/gorun/internal/harness"
	"github.com/gorun/gorun/internal/job"
)

const (
	turnsATrial = 30
	// A turn is long enough that the caches which another variant left cold matter little.
	shortestTurn = 5 * time.Millisecond
	longestTurn  = 100 * time.Millisecond
	// throttledWarmUp uses up the burst that a compute limit allows a job which has been idle.
	throttledWarmUp = 300 * time.Millisecond
	// contextBytes is a generous figure for what a GPU context and NCCL take, for each rank.
	contextBytes = 1 << 30
)

// takeTurns reports whether the cell's variants can be alive together.
func (r *runner) takeTurns(cell int) bool {
	v := r.cells[cell][0]
	// Each MPS daemon wants the GPU to itself, and a compute limit would save up its share between turns.
	if r.Spec.Sequential || r.program != "" || r.Spec.MPS || r.Manifest.Cells[cell].ComputePercent != 0 {
		return false
	}
	needed := v.workload.DeviceBytes
	if v.device.Kind == hardware.CUDA {
		needed += int64(v.device.RanksPerGPU(v.spec.Ranks)) * contextBytes
	}
	return needed <= v.device.GPUs[0].Memory/int64(len(r.cells[cell]))
}

// contender is a trial whose ranks are running.
type contender struct {
	*trial
	run         *job.Run
	measurement *harness.Measurement
}

// measureWorkloads starts each trial's ranks, measures each case, and ends them.
func (r *runner) measureWorkloads(ctx context.Context, group []*trial, random *rand.Rand) {
	var contenders []*contender
	for _, t := range group {
		if t.Error != "" {
			continue
		}
		// One at a time: HAMi finds its host PID by watching which process appears on the GPU.
		run, err := t.workload.Start(ctx, t.log)
		if t.fail(err); err == nil {
			contenders = append(contenders, &contender{trial: t, run: run})
		}
	}
	for _, name := range group[0].workload.Cases {
		r.measureCase(ctx, name, slices.Clone(contenders), random)
	}
	for _, c := range contenders {
		result, err := c.run.Close(ctx)
		c.Result = *result
		c.fail(err)
	}
}

func (r *runner) measureCase(ctx context.Context, name string, contenders []*contender, random *rand.Rand) {
	failed := func(c *contender) bool { return c.Error != "" }
	contenders = slices.DeleteFunc(contenders, func(c *contender) bool { return failed(c) || c.run.Skip(name) })
	for _, c := range contenders {
		goal := c.goal
		if c.spec.Limits.ComputePercent != 0 {
			goal.WarmUp = throttledWarmUp
		}
		var err error
		c.measurement, err = c.run.Begin(ctx, name, goal)
		c.fail(err)
	}
	for playing := slices.Clone(contenders); len(playing) > 0; {
		playing = slices.DeleteFunc(playing, func(c *contender) bool { return failed(c) || c.measurement.Progress() == 1 })
		random.Shuffle(len(playing), func(i, j int) { playing[i], playing[j] = playing[j], playing[i] })
		for _, c := range playing {
			perStep, err := c.measurement.Batch(ctx, r.turnLength(c.trial))
			if c.fail(err); err == nil {
				c.Values[name] = append(c.Values[name], float64(perStep)/float64(time.Millisecond))
			}
		}
	}
	for _, c := range slices.DeleteFunc(contenders, failed) {
		if r.Manifest.Cells[c.Cell].ComputePercent != 0 { // holds are the point, so no turn may be left out
			c.Values[name] = []float64{float64(c.measurement.MeanStep()) / float64(time.Millisecond)}
		}
		measured, err := c.measurement.Finish(ctx, true)
		if err == nil {
			err = c.run.Add(measured)
		}
		c.fail(err)
	}
}

func (r *runner) turnLength(t *trial) time.Duration {
	if r.Manifest.Cells[t.Cell].ComputePercent != 0 {
		return time.Hour // a share shows only over an unbroken stretch
	}
	return min(max(t.goal.Duration/turnsATrial, shortestTurn), longestTurn)
}
