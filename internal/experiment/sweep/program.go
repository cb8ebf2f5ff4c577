package sweep

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
)

// timeProgram runs one trial of the program. Its error is for the directory; the program's goes in the trial.
func (r *runner) timeProgram(ctx context.Context, t *trial) error {
	if t.Error != "" {
		return nil
	}
	dir, err := r.dir.CreateWorkDir(t.Trial)
	if err != nil {
		return err
	}
	defer os.Remove(dir) // only if the program left nothing there
	bounded, cancel := context.WithTimeoutCause(t.ctx, r.Request.TrialTimeout,
		failure.Errorf(failure.Timeout, "it ran for more than %s; raise --trial-timeout if it needs longer", r.Request.TrialTimeout))
	defer cancel()
	spec := job.ProgramRequest{Request: t.spec, Path: r.program, Args: r.Request.Program}
	spec.Env, spec.Placement = append(slices.Clone(spec.Env), "GORUN_TRIAL_DIR="+dir), t.placement
	files := launcher.Files{Stdout: t.log, Stderr: t.log}
	if !r.nodes.agree(ctx, t, r.prepare(bounded, spec.Env, files)) {
		return nil
	}
	// The slowest node's time counts, and a metric is node 0's.
	if value, err := r.measureProgram(bounded, t, spec, files); r.nodes.agree(ctx, t, err) {
		t.Values[ProgramCase] = []float64{slices.Max(exchange(ctx, r.nodes, value))}
	}
	return nil
}

func (r *runner) prepare(ctx context.Context, env []string, files launcher.Files) error {
	if r.Request.Prepare == "" {
		return nil
	}
	spec := job.ProgramRequest{Path: "/bin/sh", Args: []string{"sh", "-c", r.Request.Prepare}, Request: job.Request{
		Ranks: 1, Device: hardware.Auto, Interposer: interpose.Bare, Env: env, Grace: job.TrialGrace,
	}}
	if _, err := r.node.RunProgram(ctx, spec, files); err != nil {
		return fmt.Errorf("--prepare: %w", err)
	}
	return nil
}

func (r *runner) measureProgram(ctx context.Context, t *trial, spec job.ProgramRequest, files launcher.Files) (float64, error) {
	start, err := t.log.Seek(0, io.SeekEnd)
	if err != nil {
		return 0, err
	}
	ran, err := r.node.RunProgram(ctx, spec, files)
	if err != nil {
		return 0, err
	}
	t.Result.Interposer.Loaded = len(t.Result.Interposer.Libraries) > 0
	if _, err := t.log.Seek(start, io.SeekStart); err != nil {
		return 0, err
	}
	// The log is read afterwards, so that no reader competes with the program for its CPUs.
	watcher := ran.Interposer.Watch(io.Discard)
	value := float64(ran.Elapsed) / float64(time.Millisecond)
	if r.Request.Metric != nil && r.nodes.Index() != 0 {
		value = 0
	} else if r.Request.Metric != nil {
		value, err = lastMetric(io.TeeReader(t.log, watcher), r.Request.Metric)
	} else {
		_, err = io.Copy(watcher, t.log)
	}
	t.Result.Warnings = slices.Concat(t.Result.Warnings, watcher.Warnings())
	return value, err
}
