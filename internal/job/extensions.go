package job

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/job/mpi"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/units"
)

// launchExtensions make up the launch plan of every job, in this order. Each sees the variables
// that those before it have set for all ranks, and may override them. A variable that is set for
// a single rank ([rankContribution]) wins over those, wherever its extension stands.
var launchExtensions = []extension{
	withUserEnv,
	withDevice,
	withMPS, // before the interposer, which the daemon must not inherit
	withInterposer,
	withJobName,
	withTorchrunEnv,
	withTorchrunSettings,
	withPartEnv,
	withVirtualLocalRank,
	withFileTimer,
	withNCCL,
	withCPUBinding,
	withOutput,
	withStdin,
	withUnbufferedPython,
	withStackAgents,
	withTrace,
	withStandIn,
	withPythonHooks,
	withMPI,
}

// probeExtensions give a probe process the driver and the interposer that the ranks would have.
var probeExtensions = []extension{withUserEnv, withDevice, withInterposer}

// withUserEnv adds the variables of --env.
func withUserEnv(_ context.Context, in planInput) (contribution, error) {
	return contribution{env: in.request.Env}, nil
}

// withDevice puts the CPU driver on the library path, if it is the job's device.
func withDevice(_ context.Context, in planInput) (contribution, error) {
	if in.device == nil {
		return contribution{}, nil
	}

	return contribution{env: in.device.Env}, nil
}

// withMPS starts a private MPS daemon, and makes the ranks its clients.
func withMPS(ctx context.Context, in planInput) (contribution, error) {
	if !in.request.MPS || in.dryRun {
		return contribution{}, nil
	}

	if err := checkMPS(in.request, in.device); err != nil {
		return contribution{}, err
	}

	daemon, err := hardware.StartMPS(ctx, in.device, in.env, in.node.Scratch)
	if err != nil {
		return contribution{}, err
	}

	stop := func() error {
		daemon.Close()

		return nil
	}

	return contribution{env: daemon.Env, cleanup: stop, services: services{mps: daemon}}, nil
}

// checkMPS refuses a request for --mps that cannot be met.
func checkMPS(request Request, device *hardware.Device) error {
	if !request.MPS {
		return nil
	}

	if device.Kind != hardware.CUDA {
		return failure.Usagef("--mps needs a GPU, and this job runs on the CPU driver; leave it out")
	}

	if ranks := device.RanksPerGPU(request.Ranks); ranks > hardware.MPSClients {
		return failure.Usagef("--mps takes at most %d ranks a GPU, not %d", hardware.MPSClients, ranks)
	}

	_, err := hardware.FindMPS()

	return err
}

// withInterposer asks the interposer's plugin for its libraries and variables.
func withInterposer(ctx context.Context, in planInput) (contribution, error) {
	setup, err := prepareInterposer(ctx, in)
	if err != nil {
		return contribution{}, err
	}

	release := func() error { return setup.Release(ctx) }

	inherited := interpose.FindInherited(in.env, interpose.SystemPreload)
	if err := checkInherited(in, inherited, setup); err != nil {
		return contribution{}, errors.Join(err, release())
	}

	setup.Warnings = append(setup.Warnings, inherited.QuotaWarnings(in.env, setup)...)

	return contribution{
		env:      setup.Variables,
		preloads: setup.Preloads,
		warnings: setup.Warnings,
		cleanup:  release,
		services: services{interposer: setup},
	}, nil
}

func prepareInterposer(ctx context.Context, in planInput) (*interpose.Setup, error) {
	interposer := in.request.Interposer

	// A plain launch starts no plugin merely to be told that there is nothing to do.
	isPlain := interposer.Name == interpose.None && len(interposer.Options) == 0
	if isPlain && in.request.Limits == (interpose.Limits{}) {
		return &interpose.Setup{}, nil
	}

	plugin, err := in.node.Plugin(ctx, host.Interposer, interposer.Name)
	if err != nil {
		return nil, err
	}

	return interpose.Prepare(ctx, plugin, interposer, in.request.Limits, in.node.Scratch)
}

// checkInherited fails if the environment already holds an interposer or a limit that conflicts with the request.
func checkInherited(in planInput, inherited interpose.Inherited, setup *interpose.Setup) error {
	request := in.request

	if inherited.IsEmpty() {
		return nil
	}

	// What the user sets with --env is asked for, so a comparison may have it. Only a clash with a
	// limit flag is a mistake there.
	withoutUserEnv := slices.DeleteFunc(slices.Clone(in.env), func(entry string) bool {
		return slices.Contains(request.Env, entry)
	})

	unasked := interpose.FindInherited(withoutUserEnv, interpose.SystemPreload)
	if err := unasked.Check(setup.Libraries, request.Limits, request.Comparison); err != nil {
		return err
	}

	if err := inherited.Check(setup.Libraries, request.Limits, false); err != nil {
		return err
	}

	in.node.Log.Debug("keeping the inherited interposing",
		"libraries", inherited.Libraries, "limits", inherited.Variables)

	return nil
}

// withTorchrunEnv gives each rank RANK, WORLD_SIZE and the rest of torchrun's variables.
func withTorchrunEnv(_ context.Context, in planInput) (contribution, error) {
	ranks := in.forEachRank(func(local int) rankContribution {
		return rankContribution{env: in.world.Env(local, in.env)}
	})

	return contribution{ranks: ranks}, nil
}

// withNCCL lets ranks use NCCL although they share a GPU, and keeps it on loopback where that is enough.
func withNCCL(_ context.Context, in planInput) (contribution, error) {
	var added contribution

	gpus := in.realGPUs()
	sharesGPUs := gpus > 0 && in.request.Ranks > gpus

	if in.world.Nodes == 1 && (sharesGPUs || in.program == nil) {
		added.env = hardware.LoopbackEnv(in.env)
	}

	// A program may keep some ranks off the GPUs, so its user's host identity stands.
	_, hasHostID := launcher.LookupEnv(in.env, hardware.NCCLHostID)
	if !sharesGPUs || (hasHostID && in.program != nil) {
		return added, nil
	}

	added.ranks = in.forEachRank(func(local int) rankContribution {
		return rankContribution{env: hardware.SharingEnv(in.world.FirstRank+local, in.world.Nodes, in.env)}
	})

	if gpus > 1 {
		added.warnings = []string{fmt.Sprintf(
			"%d ranks share %s, so each gets its own %s, and NCCL will not use NVLink or shared memory between them; "+
				"start at most one rank a GPU, or set %[3]s yourself if the other ranks use no GPU",
			in.request.Ranks, units.Count(gpus, "GPU"), hardware.NCCLHostID)}
	}

	return added, nil
}

// realGPUs counts the GPUs that the ranks will see. The CPU driver's devices are none.
func (in planInput) realGPUs() int {
	switch {
	case in.device == nil:
		return hardware.VisibleGPUs(in.env)
	case in.device.Kind == hardware.CUDA:
		return len(in.device.GPUs)
	default:
		return 0
	}
}

// withCPUBinding binds each rank to the CPUs that --numa-binding or an experiment chose.
func withCPUBinding(_ context.Context, in planInput) (contribution, error) {
	if len(in.request.CPUs) == 0 {
		return contribution{}, nil
	}

	ranks := in.forEachRank(func(local int) rankContribution {
		return rankContribution{cpus: in.request.CPUs[local]}
	})

	return contribution{ranks: ranks}, nil
}

// withMPI lets a program's ranks find one another through PMI or PMIx, in case they call MPI_Init.
func withMPI(ctx context.Context, in planInput) (contribution, error) {
	if in.program == nil {
		return contribution{}, nil
	}

	job := mpi.Job{
		World:     in.world,
		Round:     in.request.Placement.Round,
		Store:     in.request.Placement.Store,
		AppSizes:  in.program.appSizes(in.world.Size),
		AppNumber: in.program.appNumberOf,
		IsOpenMPI: in.world.Size > 1 && mpi.LinksOpenMPI(in.program.Path),
		Env:       in.env,
		Scratch:   in.node.Scratch,
	}

	if in.dryRun {
		return mpiVariables(ctx, in, job, mpi.ExampleEndpoint())
	}

	server, err := mpi.NewServer(job)
	if err != nil {
		return contribution{}, err
	}

	added, err := mpiVariables(ctx, in, job, server.Endpoint())
	if err != nil {
		return contribution{}, errors.Join(err, server.Close())
	}

	for local := range added.ranks {
		added.ranks[local].channel = server.RankChannels[local]
	}

	added.channelCopy = mpi.ChannelFD
	added.pmi = server
	added.cleanup = server.Close

	return added, nil
}

func mpiVariables(ctx context.Context, in planInput, job mpi.Job, endpoint mpi.Endpoint) (contribution, error) {
	env, err := mpi.NewEnv(ctx, job, endpoint)
	ranks := in.forEachRank(func(local int) rankContribution { return rankContribution{env: env.OfRank(local)} })

	return contribution{env: env.Set, unset: env.Unset, ranks: ranks}, err
}
