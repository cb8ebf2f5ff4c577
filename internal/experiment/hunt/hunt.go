package hunt

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/secret"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/units"
)

var defaultDuration = map[string]time.Duration{hardware.CUDA: 100 * time.Millisecond, hardware.CPU: 30 * time.Millisecond}

// trialsADimension is the fewest with which finding nothing says anything.
const trialsADimension = 3

// Request is what to hunt for.
type Request struct {
	// Job is the workload under the interposer. Its parameters stay fixed, and its cases are searched.
	Job    job.WorkloadRequest
	Ranges map[string]string // LOW:HIGH, by parameter
	// Collapse names a metric to watch in place of the overhead.
	Collapse  string
	Threshold float64 // as a ratio
	Budget    time.Duration
	// Trials, if not zero, is a second budget, which does not depend on the machine's speed.
	Trials                 int
	Duration, TrialTimeout time.Duration
	Seed                   uint64
	Force                  bool
}

// Plan is a spec that has been checked.
type Plan struct {
	Request Request
	Result  results.Hunt

	node  *job.Node
	space []Dimension
}

// NewPlan finds the parameters to search, and every mistake that can be found before a trial.
func NewPlan(ctx context.Context, node *job.Node, spec Request) (*Plan, error) {
	if spec.Job.Interposer.Name == interpose.None && spec.Collapse == "" {
		return nil, failure.Usagef("none has no overhead; name another --interposer, or a metric to watch with --collapse")
	}
	spec.Job.Comparison, spec.Job.Grace, spec.Job.CPUs = true, job.TrialGrace, hardware.ShareCPUs(launcher.AllowedCPUs(), spec.Job.Ranks)
	usual, err := node.PlanWorkload(ctx, spec.Job)
	if err != nil {
		return nil, err
	}
	header := usual.Header()
	spec.Duration, spec.Seed = cmp.Or(spec.Duration, defaultDuration[header.Device.Kind]), cmp.Or(spec.Seed, 1+rand.Uint64N(math.MaxInt32))
	p := &Plan{Request: spec, node: node, Result: results.Hunt{
		Provenance: job.NewProvenance(), Workload: spec.Job.Workload, Interposer: header.Interposer, Collapse: spec.Collapse,
		Threshold: spec.Threshold, Seed: spec.Seed, Findings: []results.Finding{}, Failures: []results.FailedTrial{},
	}}
	p.Result.Device, p.Result.Warnings = header.Device, header.Warnings
	if intercepts := header.Interposer.Intercepts; intercepts != nil && !*intercepts {
		return nil, fmt.Errorf("a hunt would be void: %s", strings.Join(header.Warnings, "; "))
	}
	if err := p.findSpace(ctx, usual); err != nil {
		return nil, err
	}
	return p, node.CheckIdle(usual.Device, spec.Job.Ranks, spec.Force, &p.Result.Warnings)
}

func (p *Plan) findSpace(ctx context.Context, usual *job.Workload) error {
	plugin, err := p.node.Plugin(ctx, host.Workload, p.Request.Job.Workload)
	if err != nil {
		return err
	}
	cases := slices.DeleteFunc(slices.Clone(plugin.Description.GetCases()), func(name string) bool {
		return usual.Skipped[name] != "" || (len(p.Request.Job.Cases) > 0 && !slices.Contains(p.Request.Job.Cases, name))
	})
	if len(cases) == 0 {
		return failure.Usagef("%s has nothing to measure: %s", plugin.Plugin, usual.Skipped[usual.Cases[0]])
	}
	p.space = []Dimension{{Name: CaseDimension, Values: cases}}
	unknown, names := maps.Clone(p.Request.Ranges), []string{}
	for _, param := range plugin.Description.GetParams() {
		name := param.GetName()
		_, isFixed := p.Request.Job.Params[name]
		if names = append(names, name); isFixed && p.Request.Ranges[name] != "" {
			return failure.Usagef("%s has both a --param and a --range; give one", name)
		}
		d, err := dimensionOf(param, usual.Header().Params[name], p.Request.Ranges[name])
		if delete(unknown, name); err != nil {
			return err
		} else if !isFixed && (len(d.Values) > 1 || p.Request.Ranges[name] != "") {
			p.space, p.Result.Searched = append(p.space, d), append(p.Result.Searched, name)
		}
	}
	if len(unknown) > 0 {
		return fmt.Errorf("--range: %w", failure.Unknown("parameter", slices.Min(slices.Collect(maps.Keys(unknown))), names))
	} else if len(p.space) == 1 {
		return failure.Usagef("%s has no parameter left to search; give one a --range KEY=LOW:HIGH", plugin.Plugin)
	}
	return nil
}

// Run hunts until the budget is spent. After an error the result holds what was found before it.
func (p *Plan) Run(ctx context.Context, progress func(label string, done float64)) error {
	began := time.Now()
	within, cancel := context.WithTimeoutCause(ctx, p.Request.Budget, ErrSpent)
	defer cancel()
	trials := &trials{Plan: p, turns: rand.New(rand.NewPCG(p.Request.Seed, 1)), usual: map[string]float64{}}
	search := &Search{Space: p.space, Threshold: math.Log(p.Request.Threshold), Random: rand.New(rand.NewPCG(p.Request.Seed, 0))}
	search.Measure = func(point Point) (float64, error) {
		if p.Result.Trials == p.Request.Trials && p.Request.Trials != 0 {
			return 0, ErrSpent
		}
		progress(fmt.Sprintf("trial %d, %d found", p.Result.Trials+1, len(search.Anomalies)), float64(time.Since(began))/float64(p.Request.Budget))
		return trials.score(within, point)
	}
	err := search.Run()
	for _, anomaly := range search.Anomalies {
		p.Result.Findings = append(p.Result.Findings, p.describe(anomaly))
	}
	slices.SortStableFunc(p.Result.Findings, func(a, b results.Finding) int { return cmp.Compare(b.Ratio, a.Ratio) })
	if err != nil || trials.scored >= len(p.space)*trialsADimension || len(search.Anomalies) > 0 {
		return err
	} else if trials.scored > 0 {
		results.Warn(&p.Result.Warnings, fmt.Sprintf("only %s gave a figure, too few to cover the parameters; raise --budget, or narrow a --range", units.Count(trials.scored, "trial")))
		return nil
	}
	advice := "raise --budget, or narrow a --range"
	if len(p.Result.Failures) > 0 {
		advice = "see the trials that failed"
	}
	results.Warn(&p.Result.Warnings, "nothing was measured")
	return failure.Errorf(failure.Undecided, "no trial gave a figure; %s", advice)
}

// jobAt returns the job at a point.
func (p *Plan) jobAt(point Point) job.WorkloadRequest {
	spec := p.Request.Job
	spec.Cases, spec.Params = []string{p.space[0].Values[point[0]]}, maps.Collect(maps.All(spec.Params))
	for i, d := range p.space[1:] {
		spec.Params[d.Name] = d.Values[point[i+1]]
	}
	return spec
}

func (p *Plan) describe(a *Anomaly) results.Finding {
	f := results.Finding{Minimised: a.Minimised, Conditions: []results.Condition{}, Command: p.command(a.Point)}
	f.Ratio, f.CI = a.Score.Ratio()
	for i, d := range p.space {
		if !a.Matters(i) {
			continue
		}
		condition := results.Condition{Name: strings.TrimPrefix(d.Name, "--")}
		for value, isWithin := range a.Within[i] {
			if _, measured := a.Scores[i][value]; isWithin && !d.Ordered && (measured || !a.Minimised) {
				condition.OneOf = append(condition.OneOf, d.Values[value])
			}
		}
		first, last := a.Span(i)
		if d.Ordered && first > 0 {
			condition.AtLeast = d.Values[first]
		}
		if d.Ordered && last < len(d.Values)-1 {
			condition.AtMost = d.Values[last]
		}
		for _, value := range a.measuredValues(i) {
			condition.Samples = append(condition.Samples, results.Sample{Value: d.Values[value], Ratio: math.Exp(a.Scores[i][value])})
		}
		f.Conditions = append(f.Conditions, condition)
	}
	return f
}

// command returns the shell command that measures a point: a sweep for an overhead, and a run for a collapse.
func (p *Plan) command(point Point) string {
	spec, escape := p.jobAt(point), func(text string) string { return text }
	interposer := secret.Redact("", spec.Interposer.String())
	words := []string{"gorun", spec.Workload, "--interposer", interposer}
	if p.Request.Collapse == "" {
		words, escape = []string{"gorun", "sweep", spec.Workload, "--interposer", interpose.None + "," + interposer}, interpose.Escape
	}
	words = append(words, "--device", p.Result.Device.Kind, "--case", interpose.Escape(spec.Cases[0]))
	if spec.Ranks > 1 {
		words = append(words, "--nproc", fmt.Sprint(spec.Ranks))
	}
	if spec.Limits.MemoryBytes != 0 {
		words = append(words, "--gpu-memory", fmt.Sprint(spec.Limits.MemoryBytes))
	}
	for _, entry := range spec.Env {
		key, value, _ := strings.Cut(entry, "=")
		words = append(words, "--env", key+"="+escape(secret.Redact(key, value)))
	}
	for i, d := range p.space {
		if point[i] == d.Default && p.Request.Ranges[d.Name] == "" {
			delete(spec.Params, d.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Params)) {
		words = append(words, "--param", name+"="+escape(secret.Redact(name, spec.Params[name])))
	}
	return launcher.Quote(words...)
}
