package sweep

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
)

const (
	turnsATrial = 30
	// A turn is long enough that the caches which another variant left cold matter little.
	shortestTurn = 5 * time.Millisecond
	longestTurn  = 100 * time.Millisecond
	// contextBytes is a generous figure for what a GPU context and NCCL take, for each rank.
	contextBytes = 1 << 30
)

// takeTurns reports whether the cell's variants can be alive together.
func (r *runner) takeTurns(cell int) bool {
	v := r.cells[cell][0]
	// Each MPS daemon wants the GPU to itself, and a compute limit would save up its share between turns.
	if r.Request.Sequential || r.program != "" || r.Request.MPS || r.Manifest.Cells[cell].ComputePercent != 0 {
		return false
	}
	needed := v.workload.DeviceBytes
	if v.device.Kind == hardware.CUDA {
		needed += int64(v.device.RanksPerGPU(v.spec.Ranks)) * contextBytes
	}
	return needed <= v.device.GPUs[0].Memory/int64(len(r.cells[cell]))
}

// contender is a trial that was started. Its run is nil if that failed on this node.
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
		placed := *t.workload
		placed.Request.Placement = t.placement
		run, err := placed.Start(t.ctx, t.log)
		r.nodes.agree(ctx, t, err)
		contenders = append(contenders, &contender{trial: t, run: run})
	}
	for _, name := range group[0].workload.Cases {
		r.measureCase(ctx, name, slices.Clone(contenders), random)
	}
	for _, c := range contenders {
		var err error
		if c.run != nil {
			var result *results.Result
			result, err = c.run.Close(c.ctx)
			c.Result = *result
		}
		r.nodes.agree(ctx, c.trial, err)
	}
}

func (r *runner) measureCase(ctx context.Context, name string, contenders []*contender, random *rand.Rand) {
	failed := func(c *contender) bool { return c.Error != "" }
	contenders = slices.DeleteFunc(contenders, func(c *contender) bool { return failed(c) || c.run.Skip(name) })
	for _, c := range contenders {
		var err error
		c.measurement, err = c.run.Begin(c.ctx, name, c.goal)
		r.nodes.agree(ctx, c.trial, err)
	}
	for playing := slices.Clone(contenders); len(playing) > 0; {
		playing = slices.DeleteFunc(playing, func(c *contender) bool { return failed(c) || c.measurement.Progress() == 1 })
		random.Shuffle(len(playing), func(i, j int) { playing[i], playing[j] = playing[j], playing[i] })
		for _, c := range playing {
			perStep, err := c.measurement.Batch(c.ctx, r.turnLength(c.trial))
			if r.nodes.agree(ctx, c.trial, err) {
				c.Values[name] = append(c.Values[name], float64(perStep)/float64(time.Millisecond))
			}
		}
	}
	for _, c := range slices.DeleteFunc(contenders, failed) {
		if r.Manifest.Cells[c.Cell].ComputePercent != 0 { // holds are the point, so no turn may be left out
			c.Values[name] = []float64{float64(c.measurement.MeanStep()) / float64(time.Millisecond)}
		}
		_, err := c.run.Finish(c.ctx, c.measurement, true)
		r.nodes.agree(ctx, c.trial, err)
	}
}

func (r *runner) turnLength(t *trial) time.Duration {
	if r.Manifest.Cells[t.Cell].ComputePercent != 0 {
		return time.Hour // a share shows only over an unbroken stretch
	}
	return min(max(t.goal.Duration/turnsATrial, shortestTurn), longestTurn)
}
