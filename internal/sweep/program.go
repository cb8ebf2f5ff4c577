package sweep

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/gorun/gorun/internal/exit"
	"github.com/gorun/gorun/internal/hardware"
	"github.com/gorun/gorun/internal/interpose"
	"github.com/gorun/gorun/internal/job"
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
	ctx, cancel := context.WithTimeoutCause(ctx, r.Spec.TrialTimeout,
		exit.Errorf(exit.TimeLimit, "it ran for more than %s; raise --trial-timeout if it needs longer", r.Spec.TrialTimeout))
	defer cancel()
	value, err := r.measureProgram(ctx, t, dir)
	if t.fail(err); err == nil {
		t.Values[ProgramCase] = []float64{value}
	}
	return nil
}

func (r *runner) measureProgram(ctx context.Context, t *trial, dir string) (float64, error) {
	spec := job.ProgramSpec{Spec: t.spec, Path: r.program, Args: r.Spec.Program}
	spec.Env = append(slices.Clone(spec.Env), "GORUN_TRIAL_DIR="+dir)
	files := launcher.Files{Stdout: t.log, Stderr: t.log}
	if r.Spec.Prepare != "" {
		prepare := job.ProgramSpec{Path: "/bin/sh", Args: []string{"sh", "-c", r.Spec.Prepare}, Spec: job.Spec{
			Ranks: 1, Device: hardware.Auto, Interposer: interpose.Spec{Name: interpose.None}, Env: spec.Env, Grace: trialGrace,
		}}
		if _, err := r.node.RunProgram(ctx, prepare, files); err != nil {
			return 0, fmt.Errorf("--prepare: %w", err)
		}
	}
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
	if r.Spec.Metric != nil {
		value, err = lastMetric(io.TeeReader(t.log, watcher), r.Spec.Metric)
	} else {
		_, err = io.Copy(watcher, t.log)
	}
	t.Result.Warnings = slices.Concat(t.Result.Warnings, watcher.Warnings())
	return value, err
}
