package job

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/hang"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
)

// ProgramRequest is a job that runs as under torchrun or mpirun, without the harness.
type ProgramRequest struct {
	Request

	Name string   // the program, script or module, as the user wrote it
	Path string   // the executable
	Args []string // with argv[0]
	// Python says which interpreter gorun chose and why, if it chose one.
	Python string
	Stdin  Stdin
	Output Output
	Trace  TraceWindow
	// Dir is the ranks' working directory. It is empty for gorun's own.
	Dir string
	// Parts is empty unless the job runs several programs. The fields above then describe the first.
	Parts []Part

	VirtualLocalRank bool   // --virtual-local-rank
	SignalsToHandle  string // --signals-to-handle
}

// ProgramOutcome describes a program that has ended.
type ProgramOutcome struct {
	Elapsed    time.Duration
	Interposer *interpose.Setup
	// Evidence is gathered only for a Comparison.
	Evidence interpose.Evidence

	ranks []launcher.Spec
}

// LaunchProgram runs a program to its end, on every node of the launch and with its restarts.
func (n *Node) LaunchProgram(ctx context.Context, launch Launch, program ProgramRequest, files launcher.Files) error {
	// The arguments are left out, because they often differ by node on purpose.
	launch = launch.requiring(program.terms(), map[string]string{"the program": program.summary()})
	launch.isProgram = true
	program.Stdin.isTyped = launch.Place.Assigned.IsAgents() && launch.Place.Assigned.InputIsTyped
	program.isWatched = true
	program.defaultName = filepath.Base(cmp.Or(program.Name, program.Path))

	output, err := program.Output.prepared(n.Say)
	if err != nil {
		return err
	}

	program.Output = output

	var last ProgramOutcome

	jobErr := n.Attempt(ctx, launch, program.Request, func(ctx context.Context, placement Placement) (err error) {
		program.Placement = placement
		last, err = n.RunProgram(ctx, program, files)

		return err
	})

	if program.Trace.Dir != "" {
		n.reportTraces(program.Trace.Dir, last.ranks)
	}

	if err := passOnErrorFile(jobErr, last.ranks); err != nil {
		n.Log.Warn("cannot write "+errorFileVariable, "error", err)
	}

	return jobErr
}

// ShowProgram returns each local rank's command, from the launch plan, as a line of shell. It starts no rank.
func (n *Node) ShowProgram(ctx context.Context, launch Launch, program ProgramRequest) ([]string, error) {
	program.Placement.World = launch.assumedWorld(program.Ranks)

	plan, err := n.planProgram(ctx, planInput{program: &program, dryRun: true})
	if err != nil {
		return nil, err
	}

	var lines []string
	for _, rank := range plan.Specs {
		lines = append(lines, rank.Shell(plan.Env, os.Environ()))
	}

	return lines, plan.close()
}

// RunProgram runs one attempt of the program's ranks on this node.
func (n *Node) RunProgram(ctx context.Context, program ProgramRequest, files launcher.Files) (ProgramOutcome, error) {
	plan, err := n.planProgram(ctx, planInput{program: &program, stdin: files.Stdin})
	if err != nil {
		return ProgramOutcome{}, err
	}

	outcome, err := n.runPlan(ctx, plan, program, files)
	closeErr := plan.close()

	// A failed import is most often the wrong interpreter's.
	if program.Python != "" && failure.Is(err, failure.RankExited) {
		err = fmt.Errorf("%w\n  Python was %s", err, program.Python)
	}

	return outcome, cmp.Or(err, closeErr)
}

// planProgram completes the input from its program, and returns the launch plan.
func (n *Node) planProgram(ctx context.Context, input planInput) (*launchPlan, error) {
	program := input.program
	input.node = n
	input.request = program.Request

	if err := n.ResolveLimits(ctx, &input.request); err != nil {
		return nil, err
	}

	// Starting CUDA takes a while, so the device is looked for only if the job depends on it.
	if program.Device != hardware.Auto || (program.MPS && !input.dryRun) {
		device, err := n.Device(ctx, program.Device, program.Env)
		if err != nil {
			return nil, err
		}

		input.device = device
	}

	plan, err := newLaunchPlan(ctx, input, launchExtensions)
	if err != nil {
		return nil, err
	}

	for local := range plan.Specs {
		spec := &plan.Specs[local]
		part := program.partOf(spec.Rank)

		spec.Path = part.Path
		spec.Args = argsOfRank(part.Args, local)
		spec.Dir = part.Dir
	}

	// In a sweep --stall-timeout applies to workloads alone, and --trial-timeout to programs.
	if !program.Comparison {
		plan.Stall = program.Stall
		plan.Terminals = true
	}

	if program.isWatched {
		plan.ActivityInterval = hang.CheckInterval(program.silenceLimit())
		plan.PipeAlways = program.Hang != 0
	}

	return plan, nil
}

func (n *Node) runPlan(
	ctx context.Context, plan *launchPlan, program ProgramRequest, files launcher.Files,
) (ProgramOutcome, error) {
	for _, part := range program.parts() {
		if err := plan.interposer.CheckExecutable(part.Path); err != nil {
			return ProgramOutcome{}, err
		}
	}

	// A comparison keeps its warnings in its results.
	if !program.Comparison {
		for _, warning := range plan.warnings {
			n.Log.Warn(warning)
		}
	}

	n.Log.Debug("starting ranks",
		"program", program.Path, "ranks", program.Ranks, "interposer", program.Interposer.Label)

	files.Channels = plan.channels
	began := time.Now()

	ranks, err := launcher.Start(plan.Plan, files)
	if err != nil {
		return ProgramOutcome{}, err
	}

	watcher := &monitor{node: n, request: program.Request, plan: plan, ranks: ranks}
	watcher.start(ctx)

	outcome := ProgramOutcome{Interposer: plan.interposer, ranks: plan.Specs}

	if program.Comparison {
		outcome.Evidence = plan.interposer.GatherEvidence(ranks)
	}

	err = watcher.wait()
	outcome.Elapsed = time.Since(began)

	return outcome, err
}
