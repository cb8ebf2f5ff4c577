package conformance

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/rendezvous"
)

const loopback = "127.0.0.1"

// ranks is a workload's processes, set up for a job.
type ranks struct {
	group   *host.Group
	timeout time.Duration
}

// planJob returns the job that the workload makes of the parameters, without the cases that it skips.
func (c Config) planJob(ctx context.Context, client *host.Client, params map[string]string) (*pluginpb.Job, error) {
	job := &pluginpb.Job{Params: params, Device: c.Device.Kind, WorldSize: int32(c.Ranks), Nodes: 1, Cases: client.Description.GetCases()}
	_, _, err := client.Plan(ctx, job)
	return job, err
}

// startRanks starts the job's processes under the interposer, as a run would, and has them set up.
func (c Config) startRanks(ctx context.Context, workload host.Plugin, job *pluginpb.Job, interposer *interpose.Setup) (_ *ranks, err error) {
	secret := rendezvous.NewSecret()
	store, err := rendezvous.Listen(loopback+":0", secret)
	if err != nil {
		return nil, err
	}
	held := []io.Closer{store}
	r := &ranks{timeout: c.Timeout}
	defer func() { go r.releaseAtEnd(held) }()
	port, reservation, err := launcher.ReservePort()
	if err != nil {
		return nil, err
	}
	held = append(held, reservation)
	dir, err := c.Scratch.Subdir()
	if err != nil {
		return nil, err
	}
	plan := c.planProcesses(port, interposer)
	if r.group, err = host.Start(ctx, workload, plan, c.options()); err != nil {
		return nil, err
	}
	err = r.each(ctx, func(ctx context.Context, rank int, client pluginpb.WorkloadClient) error {
		if err := interposer.CheckLoaded(r.group.Job.Processes[rank].PID()); err != nil {
			return err
		}
		response, err := client.Setup(ctx, &pluginpb.SetupRequest{
			Job: job, Rank: int32(rank), LocalRank: int32(rank), LocalSize: int32(c.Ranks), DeviceOrdinal: int32(c.Device.Ordinal(rank)),
			ScratchDir: dir, StoreAddress: store.Address(), StoreSecret: secret, StoreScope: "workload",
		})
		return cmp.Or(err, host.CheckWork(response.GetWork()))
	})
	if err != nil {
		r.group.Kill()
		return nil, err
	}
	return r, nil
}

func (c Config) planProcesses(masterPort int, interposer *interpose.Setup) launcher.Plan {
	env := launcher.MergeEnv(c.env(), hardware.LoopbackEnv(c.env()), interposer.Env)
	world := launcher.World{Size: c.Ranks, LocalSize: c.Ranks, Nodes: 1, MasterAddr: loopback, MasterPort: masterPort, RunID: rand.Text()}
	plan := launcher.Plan{Env: env}
	for rank := range c.Ranks {
		spec := launcher.Spec{Rank: rank, Env: world.Env(rank, env)}
		if c.Device.Kind == hardware.CUDA && c.Device.RanksPerGPU(c.Ranks) > 1 {
			spec.Env = append(spec.Env, hardware.SharingEnv(rank)...)
		}
		plan.Specs = append(plan.Specs, spec)
	}
	return plan
}

func (r *ranks) releaseAtEnd(held []io.Closer) {
	if r.group != nil {
		<-r.group.Job.Done()
	}
	for _, resource := range held {
		resource.Close()
	}
}

// each makes a call on every rank at once, and returns the first failure, which ends the others' calls.
func (r *ranks) each(ctx context.Context, call func(ctx context.Context, rank int, client pluginpb.WorkloadClient) error) error {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	var calls sync.WaitGroup
	failures := make(chan error, len(r.group.Conns))
	for rank, conn := range r.group.Conns {
		calls.Go(func() {
			if err := call(ctx, rank, pluginpb.NewWorkloadClient(conn)); err != nil {
				if deadline, _ := ctx.Deadline(); status.Code(err) == codes.DeadlineExceeded || time.Now().After(deadline) {
					err = fmt.Errorf("no answer within %s (%s)", r.timeout, host.Message(err))
				}
				failures <- fmt.Errorf("rank %d: %w", rank, err)
				cancel()
			}
		})
	}
	if calls.Wait(); len(failures) == 0 {
		return nil
	}
	return r.group.Cause(<-failures)
}

// run has every rank do the steps, and judges what each returns.
func (r *ranks) run(ctx context.Context, name string, steps int) ([]*pluginpb.RunResponse, error) {
	responses := make([]*pluginpb.RunResponse, len(r.group.Conns))
	return responses, r.each(ctx, func(ctx context.Context, rank int, client pluginpb.WorkloadClient) (err error) {
		began := time.Now()
		if responses[rank], err = client.Run(ctx, &pluginpb.RunRequest{Case: name, Steps: int64(steps)}); err == nil {
			err = judgeSteps(responses[rank], steps, time.Since(began))
		}
		if err != nil {
			return fmt.Errorf("case %s: %w", name, err)
		}
		return nil
	})
}

// verify reports whether every rank checked the case's answer. A wrong one is the error.
func (r *ranks) verify(ctx context.Context, name string) (checked bool, err error) {
	ofRank := make([]bool, len(r.group.Conns))
	err = r.each(ctx, func(ctx context.Context, rank int, client pluginpb.WorkloadClient) error {
		response, err := client.Verify(ctx, &pluginpb.VerifyRequest{Case: name})
		if ofRank[rank] = response.GetChecked(); response.GetWrong() != "" {
			err = errors.New(response.GetWrong())
		}
		if err == nil || status.Code(err) == codes.Unimplemented {
			return nil
		}
		return fmt.Errorf("verifying case %s: %w", name, err)
	})
	return !slices.Contains(ofRank, false), err
}

// close has the ranks tear down and exit.
func (r *ranks) close(ctx context.Context) error {
	err := r.each(ctx, func(ctx context.Context, _ int, client pluginpb.WorkloadClient) error {
		_, err := client.Teardown(ctx, &pluginpb.TeardownRequest{})
		return err
	})
	if err != nil {
		r.group.Kill()
		return err
	}
	return shutDown(r.group)
}

// Outcome is what came of one case.
type Outcome struct {
	Responses []*pluginpb.RunResponse // by rank
	Checked   bool
}

// runJob takes fresh ranks through every case of the job.
func (c Config) runJob(ctx context.Context, workload host.Plugin, job *pluginpb.Job, interposer *interpose.Setup, steps int) (map[string]Outcome, error) {
	r, err := c.startRanks(ctx, workload, job, interposer)
	if err != nil {
		return nil, err
	}
	defer r.group.Kill()
	outcomes := map[string]Outcome{}
	for _, name := range job.GetCases() {
		var outcome Outcome
		if outcome.Responses, err = r.run(ctx, name, steps); err != nil {
			return nil, err
		}
		if outcome.Checked, err = r.verify(ctx, name); err != nil {
			return nil, err
		}
		outcomes[name] = outcome
	}
	return outcomes, r.close(ctx)
}

// Run takes a workload through the steps of each case, with no warm-up and no interposer.
func Run(ctx context.Context, config Config, steps int) (map[string]Outcome, error) {
	job, err := config.planAlone(ctx, config.Plugin, config.Params)
	if err != nil {
		return nil, err
	}
	return config.runJob(ctx, config.Plugin, job, &interpose.Setup{}, steps)
}

func (c Config) planAlone(ctx context.Context, workload host.Plugin, params map[string]string) (*pluginpb.Job, error) {
	client, err := host.Open(ctx, workload, c.options())
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return c.planJob(ctx, client, params)
}
