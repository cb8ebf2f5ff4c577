package trial

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
)

// ProgramCase is the name of a program's one case.
const ProgramCase = "program"

// Program is a command that is timed from outside, without the workload harness.
type Program struct {
	Path string
	Args []string // with argv[0]
	// Prepare, if not empty, is a shell command that runs untimed before each trial.
	Prepare string
	// Metric, if not nil, finds the trial's value in the output. Otherwise the value is the
	// wall-clock time in milliseconds.
	Metric *regexp.Regexp
	// Timeout limits each trial, with its Prepare.
	Timeout time.Duration
	// Measure, if not nil, runs the trial in place of the engine, and returns its value.
	Measure func(ctx context.Context, log *os.File) (float64, error)
}

// runProgram runs a program's trial to its end.
func (e *Engine) runProgram(ctx context.Context, t *Trial) {
	if t.Err != nil {
		return
	}

	tooSlow := failure.Errorf(failure.Timeout,
		"it ran for more than %s; raise --trial-timeout if it needs longer", t.Program.Timeout)

	bounded, cancel := context.WithTimeoutCause(t.ctx, t.Program.Timeout, tooSlow)
	defer cancel()

	log, isFile := t.output.(*os.File)
	if !isFile {
		t.Fail(errors.New("a program's trial needs a file for its output"))

		return
	}

	request := t.programRequest()

	err := e.prepare(bounded, t.Program.Prepare, request.Env, log)
	if !e.nodes.agree(ctx, t, err) {
		return
	}

	own, err := e.measureProgram(bounded, t, request, log)
	if !e.nodes.agree(ctx, t, err) {
		return
	}

	var (
		values   []float64
		evidence []interpose.Evidence
	)

	for _, report := range Exchange(ctx, e.nodes, own) {
		values = append(values, report.Value)
		evidence = append(evidence, report.Evidence)
	}

	// The slowest node's time counts. Only node 0 reads a metric, and the others give 0.
	t.Values[ProgramCase] = []float64{slices.Max(values)}
	t.recordEvidence(evidence)
}

func (t *Trial) programRequest() job.ProgramRequest {
	request := job.ProgramRequest{Request: t.Request, Path: t.Program.Path, Args: t.Program.Args}
	request.Env = slices.Clone(request.Env)
	request.Placement = t.placement

	if t.WorkDir != "" {
		request.Env = append(request.Env, "GORUN_TRIAL_DIR="+t.WorkDir)
	}

	return request
}

// programReport is what one node found in a program's trial.
type programReport struct {
	Value    float64
	Evidence interpose.Evidence
}

// recordEvidence puts in the result what each node saw the program load, in place of what was planned.
func (t *Trial) recordEvidence(nodes []interpose.Evidence) {
	withDriver := slices.DeleteFunc(slices.Clone(nodes), func(e interpose.Evidence) bool { return e.Driver == "" })
	if len(withDriver) > 0 {
		nodes = withDriver // what counts is whether the processes that used CUDA had the interposer
	}

	lacksInterposer := func(e interpose.Evidence) bool { return !e.InterposerLoaded }
	t.Result.Interposer.Loaded = !slices.ContainsFunc(nodes, lacksInterposer)

	planned := t.Result.Device

	switch {
	case slices.ContainsFunc(withDriver, func(e interpose.Evidence) bool { return e.IsCPUDriver }):
		t.Driver = hardware.CPU
	case len(withDriver) > 0 && planned.Kind != results.NoDevice: // without a GPU, NVIDIA's driver does nothing
		t.Driver = hardware.CUDA
	default:
		t.Driver = results.NoDevice
	}

	if foundItsOwn := t.Driver != results.NoDevice && t.Driver != planned.Kind; foundItsOwn {
		t.Result.Device = results.Device{Kind: t.Driver, Name: withDriver[0].Driver, CPU: planned.CPU}
		t.warn("the program loaded a driver that gorun did not choose, " + withDriver[0].Driver)
	}
}

// prepare runs the user's --prepare command, with no interposer.
func (e *Engine) prepare(ctx context.Context, command string, env []string, log *os.File) error {
	if command == "" {
		return nil
	}

	request := job.ProgramRequest{
		Path: "/bin/sh",
		Args: []string{"sh", "-c", command},
		Request: job.Request{
			Ranks:      1,
			Device:     hardware.Auto,
			Interposer: interpose.Bare,
			Env:        env,
			Grace:      job.TrialGrace,
		},
	}

	if _, err := e.node.RunProgram(ctx, request, launcher.Files{Stdout: log, Stderr: log}); err != nil {
		return fmt.Errorf("--prepare: %w", err)
	}

	return nil
}

// measureProgram runs the program's ranks on this node, and returns what this node found.
func (e *Engine) measureProgram(
	ctx context.Context, t *Trial, request job.ProgramRequest, log *os.File,
) (programReport, error) {
	if t.Program.Measure != nil {
		value, err := t.Program.Measure(ctx, log)

		return programReport{Value: value}, err
	}

	outputStart, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return programReport{}, err
	}

	outcome, err := e.node.RunProgram(ctx, request, launcher.Files{Stdout: log, Stderr: log})
	if err != nil {
		return programReport{}, err
	}

	// The output is read only now, so that no reader competes with the program for its CPUs.
	if _, err := log.Seek(outputStart, io.SeekStart); err != nil {
		return programReport{}, err
	}

	symptoms := outcome.Interposer.Watch(io.Discard)
	report := programReport{Evidence: outcome.Evidence}

	switch {
	case t.Program.Metric == nil:
		report.Value = milliseconds(outcome.Elapsed)
		_, err = io.Copy(symptoms, log)
	case e.nodes.Index() == 0:
		report.Value, err = lastMetric(io.TeeReader(log, symptoms), "--metric", t.Program.Metric)
	}

	t.warn(symptoms.Warnings()...)

	return report, err
}
