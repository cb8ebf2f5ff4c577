package job

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
)

const loopback = "127.0.0.1"

// stage is all that surrounds one job's ranks: the interposer, the MPS daemon, the master port, and
// the environment that follows from them.
type stage struct {
	plan       launcher.Plan // without paths and arguments
	world      launcher.World
	interposer *interpose.Setup
	inherited  interpose.Inherited
	mps        *hardware.MPS
	cleanups   []func() error
}

// baseEnv is a rank's environment before the interposer. The device is nil if it was not looked for.
func baseEnv(spec Request, device *hardware.Device) []string {
	env := launcher.MergeEnv(os.Environ(), spec.Env)
	if device != nil {
		env = launcher.MergeEnv(env, device.Env)
	}
	return env
}

// prepareInterposer returns a setup that the caller releases, and what the job inherits besides.
func (n *Node) prepareInterposer(ctx context.Context, spec Request, env []string) (*interpose.Setup, interpose.Inherited, error) {
	setup, inherited := &interpose.Setup{}, interpose.FindInherited(env, interpose.SystemPreload)
	// A plain launch starts no plugin merely to be told that there is nothing to do.
	if spec.Interposer.Name != interpose.None || len(spec.Interposer.Options) > 0 || spec.Limits != (interpose.Limits{}) {
		plugin, err := n.Plugin(ctx, host.Interposer, spec.Interposer.Name)
		if err != nil {
			return nil, inherited, err
		}
		if setup, err = interpose.Prepare(ctx, plugin, spec.Interposer, spec.Limits, env, n.Scratch); err != nil {
			return nil, inherited, err
		}
	}
	// What the user sets with --env is asked for; only a clash with a limit flag is a mistake there.
	unasked := interpose.FindInherited(slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return slices.Contains(spec.Env, entry)
	}), interpose.SystemPreload)
	for _, err := range []error{unasked.Check(setup.Libraries, spec.Limits, spec.Comparison), inherited.Check(setup.Libraries, spec.Limits, false)} {
		if err != nil {
			return nil, inherited, errors.Join(err, setup.Release(ctx))
		}
	}
	return setup, inherited, nil
}

func checkMPS(spec Request, device *hardware.Device) error {
	if !spec.MPS {
		return nil
	}
	if device.Kind != hardware.CUDA {
		return failure.Usagef("--mps needs a GPU, and this job runs on the CPU driver; leave it out")
	}
	if sharing := device.RanksPerGPU(spec.Ranks); sharing > hardware.MPSClients {
		return failure.Usagef("--mps takes at most %d ranks a GPU, not %d", hardware.MPSClients, sharing)
	}
	_, err := hardware.FindMPS()
	return err
}

// setStage prepares a job. If its ranks share GPUs, they get what NCCL needs for that.
func (n *Node) setStage(ctx context.Context, spec Request, device *hardware.Device, sharing bool) (_ *stage, err error) {
	s, env := &stage{}, baseEnv(spec, device)
	defer func() {
		if err != nil {
			err = errors.Join(err, s.close())
		}
	}()
	if s.interposer, s.inherited, err = n.prepareInterposer(ctx, spec, env); err != nil {
		return nil, err
	}
	s.cleanups = append(s.cleanups, func() error { return s.interposer.Release(ctx) })
	if spec.MPS {
		if s.mps, err = hardware.StartMPS(ctx, device, env, n.Scratch); err != nil {
			return nil, err
		}
		s.cleanups = append(s.cleanups, func() error { s.mps.Close(); return nil })
		env = launcher.MergeEnv(env, s.mps.Env)
	}
	world := spec.Placement.World
	if world.Size == 0 {
		port, reservation, err := launcher.ReservePort()
		if err != nil {
			return nil, err
		}
		s.cleanups = append(s.cleanups, reservation.Close)
		world = launcher.World{Size: spec.Ranks, LocalSize: spec.Ranks, Nodes: 1, MasterAddr: loopback, MasterPort: port, RunID: rand.Text()}
	}
	s.world, s.plan = world, launcher.Plan{Env: launcher.MergeEnv(env, s.interposer.Env), Grace: spec.Grace, Scratch: n.Scratch.Dir}
	for local := range spec.Ranks {
		rank := launcher.Spec{Rank: world.FirstRank + local, Env: world.Env(local, env)}
		if sharing {
			rank.Env = append(rank.Env, hardware.SharingEnv(rank.Rank)...)
		}
		if sharing && world.Nodes == 1 {
			rank.Env = append(rank.Env, hardware.LoopbackEnv(env)...)
		}
		if len(spec.CPUs) > 0 {
			rank.CPUs = spec.CPUs[local]
		}
		s.plan.Specs = append(s.plan.Specs, rank)
	}
	return s, nil
}

// close undoes the stage in reverse order. The ranks must have ended.
func (s *stage) close() error {
	var errs []error
	for _, cleanup := range slices.Backward(s.cleanups) {
		errs = append(errs, cleanup())
	}
	s.cleanups = nil
	return errors.Join(errs...)
}
