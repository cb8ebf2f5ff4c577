package predict

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/overlay"
	"github.com/gorun/gorun/launcher"
)

// trackersOff keeps invented losses out of experiment trackers. --env overrides it.
var trackersOff = []string{
	"WANDB_MODE=disabled",
	"SWANLAB_MODE=disabled",
	"NEPTUNE_MODE=debug",
	"COMET_MODE=DISABLED",
	"COMET_DISABLE_AUTO_LOGGING=1",
	"COMET_START_ONLINE=0",
	"CLEARML_OFFLINE_MODE=1",
	"DISABLE_MLFLOW_INTEGRATION=TRUE",
}

func (p *Prediction) checkOverlay(ctx context.Context) error {
	if p.AllowWrites {
		return nil
	}

	if err := overlay.Check(ctx); err != nil {
		return failure.Usagef("cannot keep %s from replacing real checkpoints with invented values, since no overlay "+
			"can be mounted here (%w); point its output at a scratch directory, and pass --allow-writes", p.Name(), err)
	}

	return nil
}

// measureProgram runs the program until every phase has steps. That takes one run, unless the program is short.
func (p *Prediction) measureProgram(ctx context.Context, m *measurement, files launcher.Files) error {
	for runs := 0; m.nextPhase() != nil; runs++ {
		if runs > 0 {
			m.say("running the program again, to measure more of its steps")
		}

		if err := p.runProgram(ctx, m, files); err != nil {
			return err
		}
	}

	return p.checkCommunication(m)
}

func (p *Prediction) runProgram(ctx context.Context, m *measurement, files launcher.Files) error {
	s, ctx, err := p.startSession(ctx, m)
	if err != nil {
		return err
	}

	program := *p.Program
	program.Request = p.rankRequest(m.rank, s.socket)

	localMLflow := "MLFLOW_TRACKING_URI=file://" + filepath.Join(filepath.Dir(s.socket), "mlflow")
	program.Env = slices.Concat(trackersOff, []string{localMLflow}, program.Env)

	var realDirs []string

	if m.wantsTrace {
		program.Env = append(program.Env, "GORUN_PREDICT_TRACE="+filepath.Join(p.TraceDir, "rank-0.json"))
		realDirs = append(realDirs, p.TraceDir)
	}

	if !p.AllowWrites {
		program.Path, program.Args = overlay.Command(p.node.Scratch, realDirs, program.Path, program.Args)
	}

	_, err = p.node.RunProgram(ctx, program, files)
	if errors.Is(err, errFinished) {
		err = nil
	}

	// The session knows why the program failed, if it was refused or ran out of memory.
	if err := cmp.Or(s.close(), err); err != nil {
		return err
	}

	return s.collectSteps()
}

// checkCommunication refuses a prediction in which the job's real communication went unseen.
func (p *Prediction) checkCommunication(m *measurement) error {
	if m.hasOneSidedTransfer() && len(m.pipelineRanks) == 0 {
		return refusal("its steps send or receive outside torch.distributed.pipelining, " +
			"so gorun cannot tell how long they would wait for their peers")
	}

	if m.usesGloo && p.Job.Ranks() > 1 {
		m.warn("collectives over gloo are not modelled, and took no time")
	}

	if len(m.groups) > 0 || p.Job.Ranks() == 1 {
		return nil
	}

	if m.usesGloo && p.isOnCPU() {
		return nil // the user asked for a trial run without a GPU
	}

	if m.usesGloo {
		return refusal("its steps communicate only over gloo, which gorun has no model of; use the nccl backend")
	}

	return refusal("its steps make no NCCL call, so it does not run as one of %d ranks; "+
		"gorun cannot stand in for MPI, or for an NCCL that is linked statically or opened by name", p.Job.Ranks())
}
