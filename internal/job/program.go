package job

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
)

// ProgramRequest is a job that runs without the harness.
type ProgramRequest struct {
	Request
	Path   string
	Args   []string // with argv[0]
	Output Output
}

// Streams is a set of a rank's streams, as torchrun numbers them: 1 is standard output, and 2 standard error.
type Streams int

// Output says where the ranks' output goes, besides gorun's own streams.
type Output struct {
	Tag    bool   // prefix each line with its host and rank
	LogDir string // every stream also goes to a file below it
	// Redirect and Tee give each local rank's streams that go only to a file, or that are tagged as torchrun tags them.
	Redirect, Tee func(localRank int) Streams
	Console       []int // if not empty, the only local ranks that are shown
}

func (o Output) route(world launcher.World, local int, stream Streams, dir string) (route launcher.Route) {
	if dir != "" {
		route.File = filepath.Join(dir, map[Streams]string{1: "stdout.log", 2: "stderr.log"}[stream])
	}
	teed := o.Tee != nil && o.Tee(local)&stream != 0
	route.Hidden = (!teed && o.Redirect != nil && o.Redirect(local)&stream != 0) || (len(o.Console) > 0 && !slices.Contains(o.Console, local))
	if o.Tag {
		route.Tag = fmt.Sprintf("[%s:%d] ", launcher.Hostname(), world.FirstRank+local)
	} else if teed {
		route.Tag = fmt.Sprintf("[%s%d]:", cmp.Or(world.Role, "default"), local)
	}
	return route
}

// ProgramRun is a program that has ended.
type ProgramRun struct {
	Elapsed    time.Duration
	Interposer *interpose.Setup
}

// stageProgram looks for the device only if the job depends on it, since starting CUDA takes a while.
func (n *Node) stageProgram(ctx context.Context, spec ProgramRequest) (_ *stage, err error) {
	var device *hardware.Device
	if spec.Device != hardware.Auto || spec.MPS {
		if device, err = n.Device(ctx, spec.Device, spec.Env); err != nil {
			return nil, err
		} else if err := checkMPS(spec.Request, device); err != nil {
			return nil, err
		}
	}
	gpus := hardware.VisibleGPUs(baseEnv(spec.Request, nil))
	stage, err := n.setStage(ctx, spec.Request, device, spec.Device != hardware.CPU && gpus > 0 && spec.Ranks > gpus)
	if err != nil {
		return nil, err
	}
	for i := range stage.plan.Specs {
		stage.plan.Specs[i].Path, stage.plan.Specs[i].Args = spec.Path, spec.Args
	}
	if !spec.Comparison { // there it is a workload's limit
		stage.plan.Stall = spec.Stall
	}
	return stage, nil
}

// ShowProgram returns each rank's command as a line of shell. It starts no rank.
func (n *Node) ShowProgram(ctx context.Context, spec ProgramRequest) ([]string, error) {
	stage, err := n.stageProgram(ctx, spec)
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, rank := range stage.plan.Specs {
		lines = append(lines, rank.Shell(stage.plan.Env, os.Environ()))
	}
	return lines, stage.close()
}

// RunProgram runs one attempt of the program's ranks to their end.
func (n *Node) RunProgram(ctx context.Context, spec ProgramRequest, files launcher.Files) (_ ProgramRun, err error) {
	stage, err := n.stageProgram(ctx, spec)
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
	a := &attendant{node: n, stage: stage, spec: spec}
	if err := a.routeOutput(); err != nil {
		return ProgramRun{}, err
	}
	if a.mpi, err = newMPIChannels(ctx, stage, spec, &files); err != nil {
		return ProgramRun{}, err
	}
	defer a.mpi.close()
	n.Log.Debug("starting ranks", "program", spec.Path, "ranks", spec.Ranks, "interposer", spec.Interposer.Label)
	began := time.Now()
	err = a.run(ctx, files)
	return ProgramRun{time.Since(began), stage.interposer}, err
}

// routeOutput lays logs out as torchrun does: DIR/RUN_ID/attempt_N/LOCAL_RANK, with the node in the
// run's name if there are several, since they may share the directory.
func (a *attendant) routeOutput() error {
	world, output := a.stage.world, a.spec.Output
	run := filepath.Base(world.RunID)
	if world.Nodes > 1 {
		run += "_node" + strconv.Itoa(world.Node)
	}
	errorDir, err := a.node.Scratch.Subdir()
	if err != nil {
		return err
	}
	for local := range a.stage.plan.Specs {
		dir, errorFile := "", filepath.Join(errorDir, strconv.Itoa(local)+".json")
		if output.LogDir != "" {
			dir = filepath.Join(output.LogDir, run, "attempt_"+strconv.Itoa(world.Attempt), strconv.Itoa(local))
			if err := os.MkdirAll(dir, 0o777); err != nil {
				return fmt.Errorf("--log-dir: %w", err)
			}
			errorFile = filepath.Join(dir, "error.json")
			os.Remove(errorFile) // an earlier job's, under the same --rdzv-id
		}
		rank := &a.stage.plan.Specs[local]
		rank.Stdout, rank.Stderr = output.route(world, local, 1, dir), output.route(world, local, 2, dir)
		rank.Env = append(rank.Env, errorFileVariable+"="+errorFile)
	}
	return nil
}
