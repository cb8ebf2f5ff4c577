package sweep

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/secret"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
)

// defaultDuration is how long a trial measures each case, by kind of device.
var defaultDuration = map[string]time.Duration{
	hardware.CUDA: 2 * time.Second,
	hardware.CPU:  300 * time.Millisecond,
}

// planCells makes a cell of each combination of the axes' values.
func (e *Experiment) planCells(ctx context.Context) error {
	subjects, err := e.findSubjects(ctx)
	if err != nil {
		return err
	}

	// The subjects decide how many exchanges follow, so the nodes must agree on them first.
	err = e.nodes.RequireSame(ctx, "the sweep's workloads and their parameters", describeSubjects(subjects))
	if err != nil {
		return err
	}

	planned := map[string]bool{}

	for _, subject := range subjects {
		requests, err := e.crossWithAxes(ctx, subject)
		if err != nil {
			return err
		}

		for _, request := range requests {
			if planned[cellKey(request)] {
				continue // a value was listed twice
			}

			planned[cellKey(request)] = true

			if err := e.addCell(ctx, request); err != nil {
				return err
			}
		}
	}

	return nil
}

func cellKey(r job.WorkloadRequest) string {
	limits := r.Limits
	limits.MemoryPercent = 0 // a percentage and a size that come to the same bytes are one cell

	return fmt.Sprintf("%q %q %q %d %v %v",
		r.Workload, r.Params, r.Env, r.Ranks, r.Placement.Round.NodeSizes, limits)
}

// findSubjects returns each workload with each choice of its parameters. A program is one subject,
// with no workload.
func (e *Experiment) findSubjects(ctx context.Context) ([]job.WorkloadRequest, error) {
	if e.Request.isProgram() {
		return []job.WorkloadRequest{{}}, nil
	}

	var (
		subjects []job.WorkloadRequest
		plugins  []*host.Client
	)

	for _, name := range e.Request.Workloads {
		plugin, err := e.node.Plugin(ctx, host.Workload, name)
		if failure.IsUsage(err) {
			return nil, fmt.Errorf("%w (a program goes after --)", err)
		}

		if err != nil {
			return nil, err
		}

		plugins = append(plugins, plugin)
		subjects = append(subjects, e.subjectsOf(name, plugin)...)
	}

	if err := e.checkParamsAreKnown(plugins); err != nil {
		return nil, err
	}

	return subjects, e.checkCasesAreKnown(plugins)
}

// subjectsOf gives a workload those of the user's parameters and cases that it has. One that has
// none of the named cases runs all of its own.
func (e *Experiment) subjectsOf(workload string, plugin *host.Client) []job.WorkloadRequest {
	options := e.Request.Options

	params := slices.DeleteFunc(options.keysUnder(paramPrefix), func(name string) bool {
		return plugin.FindParam(name) == nil
	})
	cases := slices.DeleteFunc(slices.Clone(e.Request.Cases), func(name string) bool {
		return !slices.Contains(plugin.Description.GetCases(), name)
	})

	var subjects []job.WorkloadRequest
	for _, choice := range options.combinations(paramPrefix, params) {
		subjects = append(subjects, job.WorkloadRequest{Workload: workload, Params: choice, Cases: cases})
	}

	return subjects
}

// checkParamsAreKnown refuses a parameter that none of the workloads has.
func (e *Experiment) checkParamsAreKnown(plugins []*host.Client) error {
	var known []string

	for _, plugin := range plugins {
		for _, param := range plugin.Description.GetParams() {
			known = append(known, param.GetName())
		}
	}

	slices.Sort(known)
	known = slices.Compact(known)

	for _, name := range e.Request.Options.keysUnder(paramPrefix) {
		hasParam := func(plugin *host.Client) bool { return plugin.FindParam(name) != nil }

		if !slices.ContainsFunc(plugins, hasParam) {
			origin := e.Request.Options[paramPrefix+name].Origin

			return fmt.Errorf("%s: %w", origin, suggest.Unknown("parameter", name, known))
		}
	}

	return nil
}

// checkCasesAreKnown refuses a case that none of the workloads has.
func (e *Experiment) checkCasesAreKnown(plugins []*host.Client) error {
	var known []string
	for _, plugin := range plugins {
		known = append(known, plugin.Description.GetCases()...)
	}

	for _, name := range e.Request.Cases {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%s: %w", e.Request.Options["case"].Origin, suggest.Unknown("case", name, known))
		}
	}

	return nil
}

func describeSubjects(subjects []job.WorkloadRequest) []string {
	var lines []string

	for _, subject := range subjects {
		params := slices.Sorted(maps.Keys(subject.Params))
		lines = append(lines, fmt.Sprintf("%s %v %v", subject.Workload, params, subject.Cases))
	}

	return lines
}

// crossWithAxes returns a subject with each choice of variables, rank count and limits.
func (e *Experiment) crossWithAxes(ctx context.Context, subject job.WorkloadRequest) ([]job.WorkloadRequest, error) {
	var requests []job.WorkloadRequest

	for _, env := range e.Request.environments() {
		for _, nproc := range e.Request.Ranks {
			ranks, err := e.node.CountRanks(ctx, nproc, e.Request.Device, env)
			if err != nil {
				return nil, err
			}

			subject.Request = job.Request{
				JobName:   e.Request.JobName,
				Ranks:     ranks,
				Device:    e.Request.Device,
				Env:       env,
				MPS:       e.Request.MPS,
				CPUs:      hardware.ShareCPUs(launcher.AllowedCPUs(), ranks),
				Placement: e.nodes.Place(ctx, ranks),
				Stall:     e.Request.Stall,
			}

			for _, limits := range e.Request.limits() {
				subject.Limits = limits
				if err := e.node.ResolveLimits(ctx, &subject.Request); err != nil {
					return nil, err
				}

				requests = append(requests, subject)
			}
		}
	}

	return requests, nil
}

// addCell plans one variant of the request for each interposer.
func (e *Experiment) addCell(ctx context.Context, request job.WorkloadRequest) error {
	cell := results.Cell{
		Ranks:          request.Ranks,
		Params:         map[string]any{},
		Env:            e.redactEnv(request.Env),
		MemoryBytes:    request.Limits.MemoryBytes,
		ComputePercent: request.Limits.ComputePercent,
		Sharing:        request.Limits.Sharing,
	}

	var variants []*trial.Variant

	for i, interposer := range e.Request.Interposers {
		variant, err := e.planVariant(ctx, request, interposer)
		if err != nil {
			return err
		}

		variants = append(variants, variant)
		cell.Workload = variant.Header.Workload
		maps.Copy(cell.Params, variant.Header.Params)
		e.addToManifest(i, variant.Header)
	}

	if cpus := len(launcher.AllowedCPUs()); request.Ranks > cpus {
		e.warn(fmt.Sprintf("%d ranks share %d CPUs, so their times include waiting for one", request.Ranks, cpus))
	}

	e.Manifest.Cells = append(e.Manifest.Cells, cell)
	e.cells = append(e.cells, variants)

	return nil
}

// redactEnv returns a cell's variables as they are saved. A redacted value gets its position on the
// axis as a suffix, so that the cells still differ.
func (e *Experiment) redactEnv(env []string) map[string]string {
	saved := map[string]string{}

	for _, key := range e.Request.Options.keysUnder(envPrefix) {
		value, _ := launcher.LookupEnv(env, key)
		saved[key] = secret.Redact(key, value)

		if saved[key] != value {
			position := 1 + slices.Index(e.Request.Options[envPrefix+key].Values, value)
			saved[key] += fmt.Sprintf("#%d", position)
		}
	}

	return saved
}

// planVariant fails for a mistake of the user's. An interposer that is broken is a result, so it
// gives a variant whose trials will fail.
func (e *Experiment) planVariant(
	ctx context.Context, request job.WorkloadRequest, interposer interpose.Request,
) (*trial.Variant, error) {
	request.Request = trial.Under(request.Request, interposer, request.Limits)

	var (
		variant *trial.Variant
		err     error
	)

	if e.Request.isProgram() {
		variant, err = trial.PlanProgram(ctx, e.node, request.Request, e.Request.program())
	} else {
		variant, err = trial.PlanWorkload(ctx, e.node, request)
	}

	stopsTheSweep := variant == nil || failure.IsUsage(err) || ctx.Err() != nil
	if err != nil && stopsTheSweep {
		return nil, err
	}

	// The header of a broken interposer may lack these.
	variant.Header.Interposer.Name = interposer.Name
	variant.Header.Interposer.Label = interposer.Label

	if variant.Workload != nil {
		variant.Goal = variant.Workload.Goal(e.Request.Goal, defaultDuration[variant.Device.Kind])
	}

	return variant, nil
}

// addToManifest records the device and an interposer when they are first seen, without the fields
// that vary from cell to cell.
func (e *Experiment) addToManifest(variantIndex int, header results.Result) {
	if device := &e.Manifest.Device; device.Kind == "" {
		*device = header.Device
		device.Count = 0
		device.RanksPerGPU = 0
	}

	if interposer := &e.Manifest.Variants[variantIndex]; interposer.Name == "" {
		*interposer = header.Interposer
		interposer.MemoryBytes = 0
		interposer.ComputePercent = 0
		interposer.Sharing = results.Sharing{}
	}

	e.warn(header.Warnings...)
}
