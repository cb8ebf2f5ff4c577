package conformance

import (
	"context"
	"crypto/rand"
	"io"

	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/rendezvous"
)

const loopback = "127.0.0.1"

// Outcome is the result of one case.
type Outcome struct {
	Responses []*pluginpb.RunResponse // by rank
	Checked   bool                    // every rank verified its result
}

// Run runs this many steps of each of a workload's cases, with no warm-up and no interposer.
func Run(ctx context.Context, config Config, steps int) (map[string]Outcome, error) {
	job, err := config.openAndPlan(ctx, config.Plugin, config.Params)
	if err != nil {
		return nil, err
	}

	return config.runJob(ctx, config.Plugin, job, noInterposer(), steps)
}

func noInterposer() *interpose.Setup {
	return &interpose.Setup{}
}

// openAndPlan is planJob in a process of its own.
func (c Config) openAndPlan(
	ctx context.Context, workload host.Plugin, params map[string]string,
) (*pluginpb.Job, error) {
	client, err := host.Open(ctx, workload, c.hostOptions())
	if err != nil {
		return nil, err
	}
	defer client.Close()

	return c.planJob(ctx, client, params)
}

// planJob returns the job that the workload plans for the parameters, without the cases that it skips.
func (c Config) planJob(ctx context.Context, client *host.Client, params map[string]string) (*pluginpb.Job, error) {
	job := &pluginpb.Job{
		Params:    params,
		Device:    c.Device.Kind,
		WorldSize: int32(c.Ranks),
		Nodes:     1,
		Cases:     client.Description.GetCases(),
	}

	_, _, err := client.Plan(ctx, job)

	return job, err
}

// runJob starts ranks, runs and verifies every case of the job, and shuts them down.
func (c Config) runJob(
	ctx context.Context, workload host.Plugin, job *pluginpb.Job, interposer *interpose.Setup, steps int,
) (map[string]Outcome, error) {
	ranks, err := c.startRanks(ctx, workload, job, interposer)
	if err != nil {
		return nil, err
	}
	defer ranks.group.Kill()

	outcomes := map[string]Outcome{}

	for _, name := range job.GetCases() {
		outcomes[name], err = ranks.runAndVerify(ctx, name, steps)
		if err != nil {
			return nil, err
		}
	}

	return outcomes, ranks.close(ctx)
}

// startRanks starts the job's processes under the interposer, as a real run would, and calls Setup on each.
func (c Config) startRanks(
	ctx context.Context, workload host.Plugin, job *pluginpb.Job, interposer *interpose.Setup,
) (*ranks, error) {
	shared, err := c.openJobResources()
	if err != nil {
		return nil, err
	}

	group, err := host.Start(ctx, workload, c.launcherPlan(shared.masterPort, interposer), c.hostOptions())
	if err != nil {
		shared.close()
		return nil, err
	}

	go func() {
		<-group.Job.Done()
		shared.close()
	}()

	setUp := func(ctx context.Context, rank int, client pluginpb.WorkloadClient) error {
		if err := interposer.CheckLoaded(group.Job.Processes[rank].PID()); err != nil {
			return err
		}

		response, err := client.Setup(ctx, c.setupRequest(job, rank, shared))
		if err != nil {
			return err
		}

		return host.CheckWork(response.GetWork())
	}

	started := &ranks{group: group, timeout: c.Timeout}
	if err := started.callAll(ctx, setUp); err != nil {
		group.Kill()
		return nil, err
	}

	return started, nil
}

// jobResources is what a job's ranks share for as long as they run.
type jobResources struct {
	scratchDir      string
	store           *rendezvous.Server
	storeSecret     string
	masterPort      int
	portReservation io.Closer
}

func (c Config) openJobResources() (*jobResources, error) {
	scratchDir, err := c.Scratch.Subdir()
	if err != nil {
		return nil, err
	}

	secret := rendezvous.NewSecret()

	store, err := rendezvous.Listen(loopback+":0", secret)
	if err != nil {
		return nil, err
	}

	port, reservation, err := launcher.ReservePort()
	if err != nil {
		store.Close()
		return nil, err
	}

	return &jobResources{
		scratchDir:      scratchDir,
		store:           store,
		storeSecret:     secret,
		masterPort:      port,
		portReservation: reservation,
	}, nil
}

func (r *jobResources) close() {
	r.store.Close()
	r.portReservation.Close()
}

// launcherPlan returns a process for each rank, with torchrun's variables and the interposer's.
func (c Config) launcherPlan(masterPort int, interposer *interpose.Setup) launcher.Plan {
	env := interposer.Apply(launcher.MergeEnv(c.baseEnv(), hardware.LoopbackEnv(c.baseEnv())))
	ranksShareGPU := c.Device.Kind == hardware.CUDA && c.Device.RanksPerGPU(c.Ranks) > 1
	world := launcher.World{
		Size:       c.Ranks,
		LocalSize:  c.Ranks,
		Nodes:      1,
		MasterAddr: loopback,
		MasterPort: masterPort,
		RunID:      rand.Text(),
	}

	plan := launcher.Plan{Env: env}

	for rank := range c.Ranks {
		spec := launcher.Spec{Rank: rank, Env: world.Env(rank, env)}
		if ranksShareGPU {
			spec.Env = append(spec.Env, hardware.SharingEnv(rank, world.Nodes, env)...)
		}

		plan.Specs = append(plan.Specs, spec)
	}

	return plan
}

func (c Config) setupRequest(job *pluginpb.Job, rank int, shared *jobResources) *pluginpb.SetupRequest {
	return &pluginpb.SetupRequest{
		Job:           job,
		Rank:          int32(rank),
		LocalRank:     int32(rank),
		LocalSize:     int32(c.Ranks),
		DeviceOrdinal: int32(c.Device.Ordinal(rank)),
		ScratchDir:    shared.scratchDir,
		StoreAddress:  shared.store.Address(),
		StoreSecret:   shared.storeSecret,
		StoreScope:    "workload",
	}
}
