package sweep

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/secret"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/internal/version"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
)

// ProgramCase is the name of a program's one case.
const ProgramCase = "program"

var (
	trialDuration = map[string]time.Duration{hardware.CUDA: 2 * time.Second, hardware.CPU: 300 * time.Millisecond}
	// trialSetUp is roughly what starting, verifying and stopping a trial takes, for the estimate.
	trialSetUp = map[string]time.Duration{hardware.CUDA: 2500 * time.Millisecond, hardware.CPU: 70 * time.Millisecond}
)

// Plan is a sweep that has been checked, down to each variant of each cell.
type Plan struct {
	Request  *Request
	Manifest results.Manifest

	node    *job.Node
	nodes   *Nodes
	program string      // its path
	cells   [][]variant // as the manifest orders both
}

// variant is one interposer in one cell.
type variant struct {
	spec     job.Request
	device   *hardware.Device
	workload *job.Workload // nil for a program
	goal     harness.Goal
	header   results.Result
	broken   error // why no trial of it can run
}

// NewPlan finds every mistake that can be found before a trial. program is the path of the spec's program, if any.
func NewPlan(ctx context.Context, node *job.Node, nodes *Nodes, spec *Request, program string) (*Plan, error) {
	p := &Plan{Request: spec, node: node, nodes: nodes, program: program, Manifest: results.Manifest{
		Schema: results.Schema, Gorun: version.String(), Started: time.Now().UTC().Truncate(time.Second), Host: launcher.Hostname(),
		Options: spec.Options.Saved(), Rounds: spec.Rounds, Seed: uint64(cmp.Or(spec.Seed, 1+rand.IntN(math.MaxInt32))),
		Unit: "ms/step", Higher: spec.Higher, Variants: make([]results.Interposer, len(spec.Interposers)), Warnings: []string{},
	}}
	subjects, err := p.subjects(ctx)
	if err != nil {
		return nil, err
	}
	if err := nodes.compare(ctx, "workloads and their parameters", nameSubjects(subjects)...); err != nil { // they decide how often the nodes meet
		return nil, err
	}
	planned := map[string]bool{}
	for _, subject := range subjects {
		for _, env := range spec.Options.combinations(EnvPrefix, spec.Options.keysUnder(EnvPrefix)) {
			cells, err := p.cellsOf(ctx, subject, env)
			if err != nil {
				return nil, err
			}
			for _, cell := range cells {
				if key := fmt.Sprintf("%#v", cell); !planned[key] { // a value may be listed twice
					planned[key] = true
					if err := p.addCell(ctx, cell); err != nil {
						return nil, err
					}
				}
			}
		}
	}
	if count := nodes.placement.World.Nodes; count > 1 {
		p.Manifest.Nodes = count
	}
	if err := nodes.compare(ctx, "plan", p.outline()...); err != nil {
		return nil, err
	}
	return p, node.ClosePlugins(host.Workload)
}

// outline says what each cell measures, leaving out what may differ by node.
func (p *Plan) outline() (lines []string) {
	for i, cell := range p.Manifest.Cells {
		v := p.cells[i][0]
		line := fmt.Sprintf("%s on the %s device", cell.Workload, v.device.Kind)
		if v.workload != nil {
			line += fmt.Sprintf(", with %v, cases %v, skipping %v, for %+v", cell.Params, v.workload.Cases, slices.Sorted(maps.Keys(v.workload.Skipped)), v.goal)
		}
		lines = append(lines, line)
	}
	return lines
}

// subjects returns each workload with each choice of its parameters; or, for a program, one empty spec.
// A parameter or a case applies to the workloads that have it.
func (p *Plan) subjects(ctx context.Context) (subjects []job.WorkloadRequest, err error) {
	if p.program != "" {
		if p.Manifest.Unit = "ms"; p.Request.Metric != nil {
			p.Manifest.Unit = "metric"
		}
		return make([]job.WorkloadRequest, 1), nil
	}
	params := p.Request.Options.keysUnder(ParamPrefix)
	var knownParams, knownCases []string
	for _, name := range p.Request.Workloads {
		plugin, err := p.node.Plugin(ctx, host.Workload, name)
		if failure.IsUsage(err) {
			return nil, fmt.Errorf("%w (a program goes after --)", err)
		} else if err != nil {
			return nil, err
		}
		for _, param := range plugin.Description.GetParams() {
			knownParams = append(knownParams, param.GetName())
		}
		knownCases = append(knownCases, plugin.Description.GetCases()...)
		own := slices.DeleteFunc(slices.Clone(params), func(key string) bool { return plugin.FindParam(key) == nil })
		// A workload with none of the named cases runs all of its own.
		cases := slices.DeleteFunc(slices.Clone(p.Request.Cases), func(c string) bool { return !slices.Contains(plugin.Description.GetCases(), c) })
		for _, choice := range p.Request.Options.combinations(ParamPrefix, own) {
			subjects = append(subjects, job.WorkloadRequest{Workload: name, Params: choice, Cases: cases})
		}
		knownParams = append(knownParams, own...)
	}
	for _, key := range params {
		if !slices.Contains(knownParams, key) {
			return nil, fmt.Errorf("%s: %w", p.Request.Options[ParamPrefix+key].Origin, failure.Unknown("parameter", key, slices.Compact(slices.Sorted(slices.Values(knownParams)))))
		}
	}
	for _, name := range p.Request.Cases {
		if !slices.Contains(knownCases, name) {
			return nil, fmt.Errorf("%s: %w", p.Request.Options["case"].Origin, failure.Unknown("case", name, knownCases))
		}
	}
	return subjects, nil
}

func nameSubjects(subjects []job.WorkloadRequest) (lines []string) {
	for _, subject := range subjects {
		lines = append(lines, fmt.Sprint(subject.Workload, " ", slices.Sorted(maps.Keys(subject.Params)), subject.Cases))
	}
	return lines
}

// cellsOf crosses a subject with the rank counts and the limits.
func (p *Plan) cellsOf(ctx context.Context, subject job.WorkloadRequest, env map[string]string) (cells []job.WorkloadRequest, err error) {
	s := p.Request
	subject.Request = job.Request{Device: s.Device, MPS: s.MPS, Comparison: true, Stall: s.Stall, Grace: job.TrialGrace}
	for _, key := range slices.Sorted(maps.Keys(env)) {
		subject.Env = append(subject.Env, key+"="+env[key])
	}
	for _, ranks := range s.Ranks {
		if subject.Ranks, err = p.node.CountRanks(ctx, ranks, s.Device, subject.Env); err != nil {
			return nil, err
		}
		subject.CPUs, subject.Placement = hardware.ShareCPUs(launcher.AllowedCPUs(), subject.Ranks), p.nodes.resized(ctx, subject.Ranks)
		for _, subject.Limits.MemoryBytes = range s.Memory {
			for _, subject.Limits.ComputePercent = range s.Compute {
				cells = append(cells, subject)
			}
		}
	}
	return cells, nil
}

func (p *Plan) addCell(ctx context.Context, spec job.WorkloadRequest) error {
	cell := results.Cell{
		Workload: cmp.Or(spec.Workload, filepath.Base(p.program)), Ranks: spec.Ranks, Params: map[string]any{}, Env: map[string]string{},
		MemoryBytes: spec.Limits.MemoryBytes, ComputePercent: spec.Limits.ComputePercent,
	}
	for _, key := range p.Request.Options.keysUnder(EnvPrefix) {
		value, _ := launcher.LookupEnv(spec.Env, key)
		if cell.Env[key] = secret.Redact(key, value); cell.Env[key] != value { // cells must still differ
			cell.Env[key] += fmt.Sprintf("#%d", 1+slices.Index(p.Request.Options[EnvPrefix+key].Values, value))
		}
	}
	var variants []variant
	for i, interposer := range p.Request.Interposers {
		own := spec
		if own.Interposer = interposer; interposer.Name == interpose.None {
			own.Limits = interpose.Limits{} // the unlimited baseline
		}
		v, err := p.planVariant(ctx, own)
		// A mistake of the user's stops the sweep now. A variant that is broken is a result.
		if err != nil && (ctx.Err() != nil || failure.IsUsage(err) || v.device == nil) {
			return err
		}
		v.broken = err
		v.header.Interposer.Name, v.header.Interposer.Label = interposer.Name, interposer.Label
		p.note(i, v)
		maps.Copy(cell.Params, v.header.Params)
		variants = append(variants, v)
	}
	if cpus := len(launcher.AllowedCPUs()); spec.Ranks > cpus {
		p.warn(fmt.Sprintf("%d ranks share %d CPUs, so their times include waiting for one", spec.Ranks, cpus))
	}
	p.Manifest.Cells, p.cells = append(p.Manifest.Cells, cell), append(p.cells, variants)
	return nil
}

func (p *Plan) planVariant(ctx context.Context, spec job.WorkloadRequest) (v variant, err error) {
	v.spec = spec.Request
	if p.program != "" {
		if v.device, err = p.node.Device(ctx, spec.Device, spec.Env); err == nil {
			v.header, err = p.node.Describe(ctx, spec.Request, v.device, p.program)
			v.header.Workload = filepath.Base(p.program)
		}
		return v, err
	}
	if v.workload, err = p.node.PlanWorkload(ctx, spec); v.workload != nil {
		v.device, v.header = v.workload.Device, v.workload.Header()
		v.goal = v.workload.Goal(p.Request.Goal, trialDuration[v.device.Kind])
	}
	return v, err
}

// note puts what was learnt of a variant in the manifest.
func (p *Plan) note(index int, v variant) {
	m := &p.Manifest
	if m.Device.Kind == "" {
		m.Device = v.header.Device
		m.Device.Count, m.Device.RanksPerGPU = 0, 0 // these vary with the cell
	}
	if m.Variants[index].Name == "" {
		m.Variants[index] = v.header.Interposer
		m.Variants[index].MemoryBytes, m.Variants[index].ComputePercent = 0, 0
	}
	p.warn(v.header.Warnings...)
}

func (p *Plan) warn(warnings ...string) { results.Warn(&p.Manifest.Warnings, warnings...) }

// Trials counts the planned trials.
func (p *Plan) Trials() int { return p.Manifest.Rounds * len(p.cells) * len(p.Request.Interposers) }

// Estimate guesses how long the sweep takes. It is zero if that depends on a program or on steps' times.
func (p *Plan) Estimate() (total time.Duration) {
	for _, variants := range p.cells {
		for _, v := range variants {
			if v.workload == nil || v.goal.Steps != 0 {
				return 0
			}
			withWarmUp := v.goal.Duration * 11 / 10
			total += trialSetUp[v.device.Kind] + time.Duration(len(v.workload.Cases)-len(v.workload.Skipped))*withWarmUp
		}
	}
	return total * time.Duration(p.Manifest.Rounds)
}
