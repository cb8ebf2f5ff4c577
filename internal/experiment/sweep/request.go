package sweep

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/analyze/compare"
	"github.com/gorun/gorun/internal/experiment/trial"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/units"
)

const (
	maxTrials = 100_000
	// minRounds is the fewest that give an interval.
	minRounds = 2
)

// Request is the sweep that the user asked for.
type Request struct {
	// Options are what the other fields were read from. They also hold the axes of variables and parameters.
	Options Options

	// What to run: workloads, or a program with its arguments.
	Workloads   []string
	Cases       []string
	Program     []string
	ProgramPath string
	JobName     string

	// The axes.
	Interposers []interpose.Request // the first is the baseline
	Ranks       []string            // as --nproc takes them
	Memory      []interpose.Memory  // zero is no limit
	Compute     []int               // 0 is no limit
	Priorities  []string            // empty is none
	Bursts      []bool
	Swaps       []bool

	// The method.
	Rounds     int
	Goal       harness.Goal // zero for the default
	Device     string
	MPS        bool
	Sequential bool
	Seed       int // 0 for a random one
	Stall      time.Duration

	// How a program is timed.
	Metric         *regexp.Regexp
	HigherIsBetter bool
	Prepare        string
	TrialTimeout   time.Duration

	// Budget, if not nil, is the overhead that the gate allows, as a fraction.
	Budget *float64
	Out    string
	Resume bool
}

// Parse reads and checks the options. It starts nothing.
func (o Options) Parse() (*Request, error) {
	request, err := o.readValues()
	if err != nil {
		return nil, err
	}

	if request.Goal.Steps != 0 {
		request.Goal.Steps = max(request.Goal.Steps, harness.MinSteps)
	}

	if err := request.checkSize(); err != nil {
		return nil, err
	}

	if err := interpose.LabelVariants(request.Interposers); err != nil {
		return nil, err
	}

	if err := request.checkConflicts(); err != nil {
		return nil, err
	}

	return request, request.checkOptionsApply()
}

func (o Options) readValues() (*Request, error) {
	r := &optionReader{options: o}

	request := &Request{
		Options:     o,
		Workloads:   readList(r, "workload", asText),
		Cases:       readList(r, "case", asText),
		Program:     readList(r, "program", asText),
		Interposers: readList(r, "interposer", interpose.ParseRequest, interpose.UsualVariants...),
		Ranks:       readList(r, "nproc", asText, "1"),
		Memory:      readList(r, "gpu-memory", orNone(interpose.ParseMemory), "none"),
		Compute:     readList(r, "gpu-compute", orNone(interpose.ParseCompute), "none"),
		Priorities:  readList(r, "gpu-priority", parsePriority, "none"),
		Bursts:      readList(r, "gpu-burst", units.ParseBool, "false"),
		Swaps:       readList(r, "gpu-swap", units.ParseBool, "false"),
		JobName:     readOne(r, "job-name", job.ParseName),
		Rounds:      readOne(r, "rounds", units.IntBetween(minRounds, math.MaxInt32), "10"),
		Goal: harness.Goal{
			Duration: readOne(r, "duration", units.ParseSpan),
			Steps:    readOne(r, "steps", units.IntBetween(1, harness.MaxSteps)),
		},
		Device:         readOne(r, "device", hardware.ParseKind, hardware.Auto),
		MPS:            readOne(r, "mps", units.ParseBool),
		Sequential:     readOne(r, "sequential", units.ParseBool),
		Seed:           readOne(r, "seed", units.IntBetween(1, trial.MaxSeed)),
		Stall:          readOne(r, "stall-timeout", units.ParseSpan, job.DefaultStall.String()),
		TrialTimeout:   readOne(r, "trial-timeout", units.ParseSpan, "24h"),
		Metric:         readOne(r, "metric", trial.ParseMetric),
		HigherIsBetter: readOne(r, "higher-is-better", units.ParseBool),
		Prepare:        readOne(r, "prepare", asText),
		Budget:         readOne(r, "max-overhead", compare.ParseBudget),
		Out:            readOne(r, "out", asText),
	}

	for _, name := range o.keyedAxes() {
		readList(r, name, asText) // only to refuse an empty one
	}

	return request, r.err
}

// parsePriority also takes "none". Unlike a limit of 0, a priority of 0 is one: the highest.
func parsePriority(text string) (string, error) {
	if strings.EqualFold(text, "none") {
		return "", nil
	}

	return interpose.ParsePriority(text)
}

func (r *Request) checkSize() error {
	lengths := []int{
		max(1, len(r.Workloads)), len(r.Interposers), len(r.Ranks),
		len(r.Memory), len(r.Compute), len(r.Priorities), len(r.Bursts), len(r.Swaps),
	}
	for _, name := range r.Options.keyedAxes() {
		lengths = append(lengths, len(r.Options[name].Values))
	}

	trials := float64(r.Rounds) // an int could overflow
	for _, length := range lengths {
		trials *= float64(length)
	}

	if trials > maxTrials {
		return failure.Usagef(
			"the plan has %.7g trials, over the limit of 100,000; shorten an axis or lower --rounds", trials)
	}

	return nil
}

// checkConflicts refuses options that contradict one another.
func (r *Request) checkConflicts() error {
	limitFlags := r.limitFlags()
	canLimit := slices.ContainsFunc(r.Interposers, func(i interpose.Request) bool { return i.Name != interpose.None })

	switch {
	case !r.isProgram() && len(r.Workloads) == 0:
		return failure.Usagef("nothing to sweep; name workloads, or a program after --, or a file with -f")
	case r.isProgram() && len(r.Workloads) > 0:
		return failure.Usagef("a sweep is of workloads or of a program, not both (%s and %s)",
			r.Workloads[0], r.Program[0])
	case r.Goal.Steps != 0 && r.Goal.Duration != 0:
		return failure.Usagef("--steps and --duration both say how long to measure; give one")
	case r.HigherIsBetter && r.Metric == nil:
		return failure.Usagef("--higher-is-better describes a --metric, and there is none")
	case len(limitFlags) > 0 && !canLimit:
		return failure.Usagef("no variant can enforce %s; add optimized to --interposer",
			strings.Join(limitFlags, " or "))
	default:
		return nil
	}
}

// limitFlags names the flags through which some cell asks something of its interposer.
func (r *Request) limitFlags() []string {
	var flags []string

	for _, limits := range r.limits() {
		if limits.Memory != (interpose.Memory{}) || limits.ComputePercent != 0 {
			return []string{"--gpu-memory", "--gpu-compute"}
		}

		if asked := limits.MissingFlags(nil); len(asked) > len(flags) {
			flags = asked
		}
	}

	return flags
}

// checkOptionsApply refuses a program's options in a sweep of workloads, and the reverse.
func (r *Request) checkOptionsApply() error {
	misplaced := []string{"metric", "higher-is-better", "prepare", "trial-timeout"}
	appliesTo := "a program"

	if r.isProgram() {
		misplaced = []string{"duration", "steps", "case", "stall-timeout"}
		appliesTo = "workloads"

		for _, key := range r.Options.keysUnder(paramPrefix) {
			misplaced = append(misplaced, paramPrefix+key)
		}
	}

	for _, name := range misplaced {
		if r.Options.has(name) {
			return failure.Usagef("%s applies only to %s; leave it out", r.Options[name].Origin, appliesTo)
		}
	}

	return nil
}

func (r *Request) isProgram() bool {
	return len(r.Program) > 0
}

func (r *Request) program() *trial.Program {
	return &trial.Program{
		Path:    r.ProgramPath,
		Args:    r.Program,
		Prepare: r.Prepare,
		Metric:  r.Metric,
		Timeout: r.TrialTimeout,
	}
}

// unit returns the unit of the trials' values.
func (r *Request) unit() string {
	switch {
	case r.Metric != nil:
		return "metric"
	case r.isProgram():
		return "ms"
	default:
		return "ms/step"
	}
}

// environments returns each choice of the variables' values, as KEY=VALUE entries.
func (r *Request) environments() [][]string {
	keys := r.Options.keysUnder(envPrefix)

	var environments [][]string

	for _, choice := range r.Options.combinations(envPrefix, keys) {
		var env []string
		for _, key := range keys {
			env = append(env, key+"="+choice[key])
		}

		environments = append(environments, env)
	}

	return environments
}

// limits returns each combination of the values of the --gpu-* axes.
func (r *Request) limits() []interpose.Limits {
	limits := []interpose.Limits{{}}

	limits = cross(limits, r.Memory, func(l *interpose.Limits, memory interpose.Memory) { l.Memory = memory })
	limits = cross(limits, r.Compute, func(l *interpose.Limits, percent int) { l.ComputePercent = percent })
	limits = cross(limits, r.Priorities, func(l *interpose.Limits, priority string) { l.Priority = priority })
	limits = cross(limits, r.Bursts, func(l *interpose.Limits, burst bool) { l.Burst = burst })
	limits = cross(limits, r.Swaps, func(l *interpose.Limits, swap bool) { l.Swap = swap })

	return limits
}

// cross returns a copy of each of the limits for each of an axis's values.
func cross[T any](limits []interpose.Limits, values []T, set func(*interpose.Limits, T)) []interpose.Limits {
	var crossed []interpose.Limits

	for _, combination := range limits {
		for _, value := range values {
			set(&combination, value)
			crossed = append(crossed, combination)
		}
	}

	return crossed
}
