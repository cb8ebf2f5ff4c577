// Package vary predicts a job in each of a grid of configurations, and ranks them.
package vary

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/analyze/predict"
	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/launcher"
)

// Request is a job, and what to vary in it.
type Request struct {
	Base predict.Request
	Axes []Axis
	// GlobalBatch, if not empty, is a formula for the samples or tokens in a step.
	GlobalBatch string
}

// Result lists the configurations: the best first, then those that do not fit, then those that failed.
type Result struct {
	Schema    int    `json:"schema"`
	Predicted bool   `json:"predicted"`
	Program   string `json:"program"`
	Axes      []Axis `json:"axes"`
	// RankedBy is "throughput_per_gpu" with a global batch, and otherwise "step_ms".
	RankedBy       string           `json:"ranked_by"`
	Configurations []*Configuration `json:"configurations"`
	Warnings       []string         `json:"warnings"`
}

// Configuration is one point of the grid. It has a prediction or an error.
type Configuration struct {
	Settings map[string]string `json:"settings"`
	// ThroughputPerGPU is the global batch over the step's seconds and the GPUs.
	ThroughputPerGPU float64 `json:"throughput_per_gpu,omitempty"`
	Error            string  `json:"error,omitempty"`

	*predict.Result

	batch float64
}

// Label gives the settings in the order of the axes, as "nnodes=4 batch=2".
func (c *Configuration) Label(axes []Axis) string {
	var words []string
	for _, axis := range axes {
		words = append(words, axis.Name+"="+c.Settings[axis.Name])
	}

	return strings.Join(words, " ")
}

// Run checks every configuration, and then predicts each. One that fails does not stop the others.
// After an interrupt it returns those that had ended, with the error.
func Run(ctx context.Context, node *job.Node, request Request, say func(string)) (*Result, error) {
	logDir, err := node.Scratch.Subdir()
	if err != nil {
		return nil, err
	}

	var trials []*trial.Trial

	configurations := map[*trial.Trial]*Configuration{}

	for i, settings := range combinations(request.Axes) {
		log, err := os.Create(filepath.Join(logDir, fmt.Sprint(i, ".log")))
		if err != nil {
			return nil, err
		}
		defer log.Close()

		c := &Configuration{Settings: settings}

		variant, err := c.plan(ctx, node, request)
		if err != nil {
			return nil, err
		}

		trials = append(trials, trial.New(variant, log))
		configurations[trials[i]] = c
	}

	r := &Result{Schema: results.Schema, Predicted: true, Program: request.Base.Name(), Axes: request.Axes}
	r.Warnings = []string{}

	err = trial.NewEngine(node, trial.SingleNode()).RunRound(ctx, trial.Round{
		Trials: trials,
		Random: rand.New(rand.NewPCG(trial.SeedOrRandom(0), 0)),
		Ended: func(t *trial.Trial) error {
			c := configurations[t]
			r.add(c, t)
			say(fmt.Sprintf("predicted %d of %d: %s", len(r.Configurations), len(trials), c.Label(r.Axes)))

			return nil
		},
	})

	r.rank(request.GlobalBatch != "")

	return r, err
}

// plan returns a variant whose trial fills in the configuration's prediction.
func (c *Configuration) plan(ctx context.Context, node *job.Node, request Request) (*trial.Variant, error) {
	var err error

	changed := request.Base

	for _, axis := range request.Axes {
		changed, err = apply(changed, axis.Name, c.Settings[axis.Name])
		if err != nil {
			return nil, err
		}
	}

	if request.GlobalBatch != "" {
		c.batch, err = evaluateBatch(request.GlobalBatch, c.Settings, changed.Job)
		if err != nil {
			return nil, err
		}
	}

	prediction, err := predict.New(ctx, node, changed)
	if err != nil {
		return nil, err
	}

	measure := func(ctx context.Context, log *os.File) (float64, error) {
		result, err := prediction.Run(ctx, launcher.Files{Stdout: log, Stderr: log}, func(string) {})
		c.Result = result

		return 0, err
	}

	// A prediction's own stall timeout bounds it.
	program := &trial.Program{Path: changed.Name(), Timeout: math.MaxInt64, Measure: measure}

	return trial.PlanProgram(ctx, node, prediction.Rank, program)
}

func (r *Result) add(c *Configuration, t *trial.Trial) {
	r.Configurations = append(r.Configurations, c)
	results.Warn(&r.Warnings, t.Result.Warnings...)

	if t.Err != nil {
		c.Result = nil
		c.Error = t.Failure()

		return
	}

	results.Warn(&r.Warnings, c.Warnings...)

	if c.Fits {
		c.ThroughputPerGPU = c.batch / (c.StepMS / 1e3) / float64(c.WorldSize)
	}
}

func (r *Result) rank(hasBatch bool) {
	r.RankedBy = "step_ms"
	if hasBatch {
		r.RankedBy = "throughput_per_gpu"
	}

	cost := func(c *Configuration) float64 {
		switch {
		case c.Result == nil:
			return math.Inf(1)
		case !c.Fits:
			return math.MaxFloat64
		case hasBatch:
			return -c.ThroughputPerGPU
		default:
			return c.StepMS
		}
	}

	slices.SortFunc(r.Configurations, func(a, b *Configuration) int {
		return cmp.Or(cmp.Compare(cost(a), cost(b)), cmp.Compare(a.Label(r.Axes), b.Label(r.Axes)))
	})
}

// Err is the error of a grid in which a configuration failed, or none fits.
func (r *Result) Err() error {
	if last := r.Configurations[len(r.Configurations)-1]; last.Error != "" {
		return fmt.Errorf("a configuration failed: %s", last.Label(r.Axes))
	}

	if !r.Configurations[0].Fits {
		return fmt.Errorf("no configuration of %s fits", r.Program)
	}

	return nil
}
