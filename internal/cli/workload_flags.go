package cli

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/atomicfile"
	"github.com/gorun/gorun/internal/measure/harness"
	"github.com/gorun/gorun/rendezvous"
	"github.com/gorun/gorun/units"
)

const minPeakTFLOPS = 1e-6

// readWorkload reads the flags of a workload's run.
func (in *invocation) readWorkload(c *cli.Context, name string) (request job.WorkloadRequest, err error) {
	request.Workload = name
	request.Cases = readList(c.StringSlice("case"))

	request.Request, err = readRequest(c)
	if err != nil {
		return request, err
	}

	exported, err := in.exportedEnv(c.StringSlice("export"))
	if err != nil {
		return request, err
	}

	request.Env = append(request.Env, exported...)

	request.Params, err = readPairs("--param", c.StringSlice("param"))
	if err != nil {
		return request, err
	}

	request.Straggle, err = readStraggle(c)
	if err != nil {
		return request, err
	}

	request.PeakTFLOPS, err = read(c, "peak-tflops", units.ParseFloat)
	if err != nil {
		return request, err
	}

	if c.IsSet("peak-tflops") && request.PeakTFLOPS < minPeakTFLOPS {
		return request, failure.Usagef("--peak-tflops: give a number above 0")
	}

	request.Trace, err = readTrace(c)
	if err != nil {
		return request, err
	}

	err = in.placeRanks(c, &request.Request)

	return request, err
}

// readGoal reads how long to measure. The zero goal leaves it to the workload.
func readGoal(c *cli.Context) (goal harness.Goal, err error) {
	if c.IsSet("steps") && c.IsSet("duration") {
		return goal, failure.Usagef("--steps and --duration both say how long to measure; give one")
	}

	goal.Duration, err = read(c, "duration", units.ParseSpan)
	if err != nil {
		return goal, err
	}

	goal.Steps, err = read(c, "steps", units.IntBetween(1, harness.MaxSteps))

	return goal, err
}

// readStraggle reads the delays to plant, by rank.
func readStraggle(c *cli.Context) (map[int]time.Duration, error) {
	delays := map[int]time.Duration{}

	for _, item := range readList(c.StringSlice("straggle")) {
		rankText, delayText, _ := strings.Cut(item, ":")
		rank, rankErr := units.IntBetween(0, rendezvous.MaxGroup)(rankText)
		delay, delayErr := units.ParseSpan(delayText)

		if rankErr != nil || delayErr != nil || delay > time.Minute {
			return nil, failure.Usagef(
				"--straggle %.40q: give RANK:DELAY, such as 1:5ms, with a delay of at most a minute", item)
		}

		delays[rank] = delay
	}

	return delays, nil
}

// readTrace reads --trace and its options, and makes its directory.
func readTrace(c *cli.Context) (trace harness.Trace, err error) {
	if !c.IsSet("trace") {
		if flag := firstSet(c, "trace-steps", "trace-events"); flag != "" {
			return trace, failure.Usagef("--%s needs --trace DIR", flag)
		}

		return trace, nil
	}

	trace.Steps, err = read(c, "trace-steps", units.IntBetween(1, harness.MaxTraceSteps))
	if err != nil {
		return trace, err
	}

	trace.MaxEvents, err = read(c, "trace-events", units.IntBetween(1, harness.MaxTraceEvents))
	if err != nil {
		return trace, err
	}

	trace.Dir, err = readTraceDir(c)

	return trace, err
}

// readTraceWindow is readTrace for a program.
func readTraceWindow(c *cli.Context) (window job.TraceWindow, err error) {
	if !c.IsSet("trace") {
		if flag := firstSet(c, "trace-start", "trace-steps", "trace-duration"); flag != "" {
			return window, failure.Usagef("--%s needs --trace DIR", flag)
		}

		return window, nil
	}

	if c.IsSet("trace-steps") && c.IsSet("trace-duration") {
		return window, failure.Usagef("--trace-steps and --trace-duration both say how long to trace; give one")
	}

	if c.IsSet("trace-steps") {
		readInto(c, "trace-steps", units.IntBetween(1, harness.MaxTraceSteps), &window.Steps, &err)
	}

	readInto(c, "trace-start", job.ParseTraceStart, &window.Start, &err)
	readInto(c, "trace-duration", units.ParseSpan, &window.Duration, &err)

	if err != nil {
		return window, err
	}

	window.Dir, err = readTraceDir(c)

	return window, err
}

// readTraceDir makes the directory that --trace names.
func readTraceDir(c *cli.Context) (string, error) {
	// The files of an earlier trace would be read as this one's ranks.
	dir := c.String("trace")
	if dir == "" || !archive.IsEmpty(dir) {
		return "", failure.Usagef("--trace %q: name a directory that is new or empty", dir)
	}

	dir, err := makeTraceDir(dir)
	if err != nil {
		return "", failure.Usagef("--trace: %w; name a writable directory", err)
	}

	return dir, nil
}

// makeTraceDir makes a directory, checks that a trace can be written there, and returns its absolute path.
func makeTraceDir(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}

	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}

	return dir, atomicfile.Check(filepath.Join(dir, "rank-0.json"))
}
