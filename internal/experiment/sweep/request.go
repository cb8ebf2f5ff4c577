package sweep

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/units"
)

// MaxTrials is the largest plan that is taken.
const MaxTrials = 100_000

// Request is a sweep's options, read.
type Request struct {
	Options Options

	Workloads   []string
	Cases       []string
	Program     []string
	Interposers []interpose.Request // the first is the baseline
	Ranks       []string
	Memory      []int64 // 0 is no limit
	Compute     []int

	Rounds       int
	Goal         harness.Goal // zero for the device's default
	Device       string
	MPS          bool
	Sequential   bool
	Seed         int // 0 for a random one
	Stall        time.Duration
	TrialTimeout time.Duration

	Metric  *regexp.Regexp
	Higher  bool
	Prepare string

	Budget *float64 // the overhead that a gate allows, as a fraction
	Out    string
}

// Parse reads and checks the options. It starts nothing.
func (o Options) Parse() (*Request, error) {
	s := &Request{Options: o}
	var err error
	list(o, "workload", asText, &s.Workloads, &err)
	list(o, "case", asText, &s.Cases, &err)
	list(o, "program", asText, &s.Program, &err)
	list(o, "interposer", interpose.ParseRequest, &s.Interposers, &err, interpose.UsualVariants...)
	list(o, "nproc", asText, &s.Ranks, &err, "1")
	list(o, "gpu-memory", orNone(interpose.ParseMemory), &s.Memory, &err, "none")
	list(o, "gpu-compute", orNone(interpose.ParseCompute), &s.Compute, &err, "none")
	one(o, "rounds", units.IntBetween(2, math.MaxInt32), &s.Rounds, &err, "10")
	one(o, "duration", units.ParseSpan, &s.Goal.Duration, &err)
	one(o, "steps", units.IntBetween(1, harness.MaxSteps), &s.Goal.Steps, &err)
	one(o, "device", hardware.ParseKind, &s.Device, &err, hardware.Auto)
	one(o, "mps", units.ParseBool, &s.MPS, &err)
	one(o, "sequential", units.ParseBool, &s.Sequential, &err)
	one(o, "seed", units.IntBetween(1, math.MaxInt32), &s.Seed, &err)
	one(o, "stall-timeout", units.ParseSpan, &s.Stall, &err, job.DefaultStall.String())
	one(o, "trial-timeout", units.ParseSpan, &s.TrialTimeout, &err, "24h")
	one(o, "metric", parseMetric, &s.Metric, &err)
	one(o, "higher-is-better", units.ParseBool, &s.Higher, &err)
	one(o, "prepare", asText, &s.Prepare, &err)
	one(o, "max-overhead", ParseBudget, &s.Budget, &err)
	one(o, "out", asText, &s.Out, &err)
	for _, prefix := range []string{EnvPrefix, ParamPrefix} {
		for _, key := range o.keysUnder(prefix) {
			list(o, prefix+key, asText, new([]string), &err)
		}
	}
	if err != nil {
		return nil, err
	}
	if s.Goal.Steps != 0 {
		s.Goal.Steps = max(s.Goal.Steps, harness.MinSteps)
	}
	if err := s.checkSize(); err != nil {
		return nil, err
	}
	if err := interpose.LabelVariants(s.Interposers); err != nil {
		return nil, err
	}
	return s, s.checkCombination()
}

func orNone[T any](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (none T, err error) {
		if strings.EqualFold(text, "none") || text == "0" {
			return none, nil
		}
		return parse(text)
	}
}

// ParseBudget reads --max-overhead as a fraction.
func ParseBudget(text string) (*float64, error) {
	percent, err := units.ParsePercent(text)
	if err == nil && percent > 0 && percent < 1 && !strings.Contains(text, "%") {
		err = fmt.Errorf("%s could be a fraction or a percentage; write %[1]s%% or %g%%", text, 100*percent)
	} else if err == nil && percent < 0 {
		err = errors.New("a budget cannot be negative")
	}
	return new(percent / 100), err
}

func (s *Request) checkSize() error {
	trials := float64(s.Rounds) * float64(max(1, len(s.Workloads)))
	for _, length := range []int{len(s.Interposers), len(s.Ranks), len(s.Memory), len(s.Compute)} {
		trials *= float64(length)
	}
	for name, option := range s.Options {
		if strings.HasPrefix(name, EnvPrefix) || strings.HasPrefix(name, ParamPrefix) {
			trials *= float64(len(option.Values))
		}
	}
	if trials > MaxTrials {
		return failure.Usagef("the plan has %.7g trials, over the limit of 100,000; shorten an axis or lower --rounds", trials)
	}
	return nil
}

func (s *Request) checkCombination() error {
	misplaced, kind := []string{"metric", "higher-is-better", "prepare", "trial-timeout"}, "a program"
	if len(s.Program) > 0 {
		misplaced, kind = []string{"duration", "steps", "case", "stall-timeout"}, "workloads"
		for _, key := range s.Options.keysUnder(ParamPrefix) {
			misplaced = append(misplaced, ParamPrefix+key)
		}
	}
	switch {
	case len(s.Program) == 0 && len(s.Workloads) == 0:
		return failure.Usagef("nothing to sweep; name workloads, or a program after --, or a file with -f")
	case len(s.Program) > 0 && len(s.Workloads) > 0:
		return failure.Usagef("a sweep is of workloads or of a program, not both (%s and %s)", s.Workloads[0], s.Program[0])
	case s.Goal.Steps != 0 && s.Goal.Duration != 0:
		return failure.Usagef("--steps and --duration both say how long to measure; give one")
	case s.Higher && s.Metric == nil:
		return failure.Usagef("--higher-is-better describes a --metric, and there is none")
	case (slices.Max(s.Memory) > 0 || slices.Max(s.Compute) > 0) &&
		!slices.ContainsFunc(s.Interposers, func(i interpose.Request) bool { return i.Name != interpose.None }):
		return failure.Usagef("no variant can keep --gpu-memory or --gpu-compute; add optimized to --interposer")
	}
	for _, name := range misplaced {
		if option, given := s.Options[name]; given {
			return failure.Usagef("%s applies only to %s; leave it out", option.Origin, kind)
		}
	}
	return nil
}

// combinations returns every choice of one value for each of the keys under the prefix.
func (o Options) combinations(prefix string, keys []string) []map[string]string {
	choices := []map[string]string{{}}
	for _, key := range keys {
		var longer []map[string]string
		for _, choice := range choices {
			for _, value := range o[prefix+key].Values {
				longer = append(longer, maps.Clone(choice))
				longer[len(longer)-1][key] = value
			}
		}
		choices = longer
	}
	return choices
}
