package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gorun/gorun/internal/hardware"
	"github.com/gorun/gorun/internal/interpose"
	"github.com/gorun/gorun/launcher"
)

// A program's maps are read at these intervals. Two looks in a row must miss the library, because
// one may fall in the middle of an exec.
const (
	loadedCheckInterval = 50 * time.Millisecond
	loadedChecks        = 8
)

// ProgramSpec is a job that runs without the harness.
type ProgramSpec struct {
	Spec
	Path string
	Args []string // with argv[0]
}

// programDevice looks for the device only if the job depends on it, since starting CUDA takes a while.
func (n *Node) programDevice(ctx context.Context, spec Spec) (*hardware.Device, error) {
	if spec.Device == hardware.Auto && !spec.MPS {
		return nil, nil
	}
	device, err := n.Device(ctx, spec.Device, spec.Env)
	if err != nil {
		return nil, err
	}
	return device, checkMPS(spec, device)
}

// ProgramRun is a program that has ended.
type ProgramRun struct {
	Elapsed    time.Duration
	Interposer *interpose.Setup
}

// RunProgram runs the program's ranks to their end.
func (n *Node) RunProgram(ctx context.Context, spec ProgramSpec, files launcher.Files) (_ ProgramRun, err error) {
	device, err := n.programDevice(ctx, spec.Spec)
	if err != nil {
		return ProgramRun{}, err
	}
	gpus := hardware.VisibleGPUs(baseEnv(spec.Spec, nil))
	sharing := spec.Device != hardware.CPU && gpus > 0 && spec.Ranks > gpus
	stage, err := n.setStage(ctx, spec.Spec, device, sharing)
	if err != nil {
		return ProgramRun{}, err
	}
	defer func() { err = cmp.Or(err, stage.close()) }()
	if err := stage.interposer.CheckExecutable(spec.Path); err != nil {
		return ProgramRun{}, err
	}
	for _, warning := range stage.interposer.Warnings {
		if !spec.Comparison {
			n.Log.Warn(warning)
		}
	}
	if !stage.inherited.IsEmpty() {
		n.Log.Debug("keeping the inherited interposing", "libraries", stage.inherited.Libraries, "limits", stage.inherited.Variables)
	}
	for i := range stage.plan.Specs {
		stage.plan.Specs[i].Path, stage.plan.Specs[i].Args = spec.Path, spec.Args
	}
	n.Log.Debug("starting ranks", "program", spec.Path, "ranks", spec.Ranks, "interposer", spec.Interposer.Label)
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGINT)
	defer signal.Stop(signals)
	began := time.Now()
	ranks, err := launcher.Start(stage.plan, files)
	if err != nil {
		return ProgramRun{}, err
	}
	err = stage.attend(ctx, ranks, signals)
	return ProgramRun{time.Since(began), stage.interposer}, err
}

// attend passes signals on and checks that the interposer loaded, until the ranks have ended.
func (s *stage) attend(ctx context.Context, ranks *launcher.Job, signals <-chan os.Signal) error {
	var failure error
	interrupted, interrupts := ctx.Done(), 0
	checks, missed := 0, map[int]bool{}
	ticker := time.NewTicker(loadedCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ranks.Done():
			return cmp.Or(ranks.Wait().Err(), failure)
		case <-interrupted:
			interrupted, failure = nil, cmp.Or(failure, context.Cause(ctx))
			interrupt, isSignal := errors.AsType[Interrupt](context.Cause(ctx))
			if !isSignal {
				interrupt.Signal = syscall.SIGTERM
			}
			ranks.Stop(interrupt.Signal)
		case received := <-signals:
			if received != syscall.SIGINT {
				ranks.Signal(received.(syscall.Signal))
			} else if interrupts++; interrupts > 1 { // a second Ctrl-C does not wait
				ranks.Stop(syscall.SIGKILL)
			}
		case <-ticker.C:
			if checks++; checks == loadedChecks || len(s.interposer.Libraries) == 0 {
				ticker.Stop()
			}
			if err := s.checkLoaded(ranks, missed); err != nil && failure == nil {
				failure = err
				ranks.Stop(syscall.SIGKILL)
			}
		}
	}
}

// checkLoaded fails for a rank that lacks the interposer now and lacked it the last time too.
func (s *stage) checkLoaded(ranks *launcher.Job, missed map[int]bool) error {
	for i, process := range ranks.Processes {
		select {
		case <-process.Exited():
			continue
		default:
		}
		err := s.interposer.CheckLoaded(process.PID())
		if err != nil && missed[i] {
			return fmt.Errorf("rank %d on %s: %w", s.plan.Specs[i].Rank, launcher.Hostname(), err)
		}
		missed[i] = err != nil
	}
	return nil
}
