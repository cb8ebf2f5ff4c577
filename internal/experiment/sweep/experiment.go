package sweep

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/internal/version"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/units"
)

// trialOverhead is roughly what starting, verifying and stopping a trial takes, by kind of device.
var trialOverhead = map[string]time.Duration{
	hardware.CUDA: 2500 * time.Millisecond,
	hardware.CPU:  70 * time.Millisecond,
}

// Experiment is a sweep that has been checked, down to each variant of each cell.
type Experiment struct {
	Request  *Request
	Manifest results.Manifest

	node  *job.Node
	nodes *trial.Nodes
	cells [][]*trial.Variant // in the order of the manifest's cells and variants
}

// New plans every cell, and reports every mistake that can be found before a trial.
func New(ctx context.Context, node *job.Node, nodes *trial.Nodes, request *Request) (*Experiment, error) {
	e := &Experiment{
		Request:  request,
		Manifest: newManifest(request, nodes.Count()),
		node:     node,
		nodes:    nodes,
	}

	if err := e.planCells(ctx); err != nil {
		return nil, err
	}

	if err := nodes.RequireSame(ctx, "the sweep's plan", e.describeCells()); err != nil {
		return nil, err
	}

	source, err := e.findSource()
	if err != nil {
		return nil, err
	}

	e.Manifest.Sources = trial.Exchange(ctx, nodes, source)

	// The plugins that answered the questions above must not be alive during the trials.
	return e, node.ClosePlugins(host.Workload)
}

func newManifest(request *Request, nodes int) results.Manifest {
	manifest := results.Manifest{
		Schema:   results.Schema,
		Gorun:    version.String(),
		Started:  time.Now().UTC().Truncate(time.Second),
		Host:     launcher.Hostname(),
		Options:  request.Options.Saved(),
		Rounds:   request.Rounds,
		Seed:     trial.SeedOrRandom(request.Seed),
		Unit:     request.unit(),
		Higher:   request.HigherIsBetter,
		Variants: make([]results.Interposer, len(request.Interposers)),
		Warnings: []string{},
	}

	if nodes > 1 {
		manifest.Nodes = nodes
	}

	return manifest
}

// describeCells says what each cell measures, leaving out what may differ from node to node.
func (e *Experiment) describeCells() []string {
	var lines []string

	for i, cell := range e.Manifest.Cells {
		baseline := e.cells[i][0]
		line := fmt.Sprintf("%s on the %s device", cell.Workload, baseline.Device.Kind)

		if workload := baseline.Workload; workload != nil {
			skipped := slices.Sorted(maps.Keys(workload.Skipped))
			line += fmt.Sprintf(", with %v, cases %v, skipping %v, for %+v",
				cell.Params, workload.Cases, skipped, baseline.Goal)
		}

		lines = append(lines, line)
	}

	return lines
}

func (e *Experiment) warn(warnings ...string) {
	results.Warn(&e.Manifest.Warnings, warnings...)
}

// Trials returns the number of planned trials.
func (e *Experiment) Trials() int {
	return e.Manifest.Rounds * len(e.cells) * len(e.Request.Interposers)
}

// Estimate says in a phrase how much work the sweep is and, if that can be known, how long it takes.
func (e *Experiment) Estimate() string {
	shape := fmt.Sprintf("%s × %s × %d rounds",
		units.Count(len(e.Manifest.Cells), "cell"),
		units.Count(len(e.Manifest.Variants), "interposer"),
		e.Manifest.Rounds)

	if e.Request.isProgram() {
		return fmt.Sprintf("%s will run %d times (%s)", filepath.Base(e.Request.Program[0]), e.Trials(), shape)
	}

	duration, isKnown := e.estimateDuration()
	if !isKnown {
		return fmt.Sprintf("%d trials (%s), each as long as its steps take", e.Trials(), shape)
	}

	duration = max(duration.Round(time.Second), time.Second)

	return fmt.Sprintf("%d trials (%s), estimated at %s", e.Trials(), shape, duration)
}

// estimateDuration is for a sweep of workloads. The time of a number of steps is not known beforehand.
func (e *Experiment) estimateDuration() (total time.Duration, isKnown bool) {
	var perRound time.Duration

	for _, variant := range slices.Concat(e.cells...) {
		if variant.Goal.Steps != 0 {
			return 0, false
		}

		cases := len(variant.Workload.Cases) - len(variant.Workload.Skipped)
		warmUp := variant.Goal.Duration / 10
		perRound += trialOverhead[variant.Device.Kind] + time.Duration(cases)*(warmUp+variant.Goal.Duration)
	}

	return perRound * time.Duration(e.Manifest.Rounds), true
}
