package plugins

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/rendezvous"
)

// workloadServer adapts a Workload to gRPC. Its methods run one at a time, on the plugin's thread.
type workloadServer struct {
	pluginpb.UnimplementedWorkloadServer
	workload Workload
	rank     *Rank
	cases    map[string]Case
}

func (s *workloadServer) Describe(context.Context, *pluginpb.DescribeRequest) (*pluginpb.Description, error) {
	w := s.workload
	if len(w.Cases) == 0 {
		w.Cases = []string{w.Name}
	}
	return &pluginpb.Description{Name: w.Name, Summary: w.Summary, Params: describeParams(w.Params), Cases: w.Cases}, nil
}

func jobOf(job *pluginpb.Job) Job {
	return Job{
		Params: job.GetParams(), Cases: job.GetCases(), OnCPU: job.GetDevice() == "cpu",
		WorldSize: int(job.GetWorldSize()), Nodes: int(job.GetNodes()),
	}
}

func (s *workloadServer) Plan(_ context.Context, job *pluginpb.Job) (*pluginpb.WorkloadPlan, error) {
	if s.workload.Plan == nil {
		return &pluginpb.WorkloadPlan{}, nil
	}
	plan, err := s.workload.Plan(jobOf(job))
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return &pluginpb.WorkloadPlan{Params: plan.Params, Skipped: plan.Skipped, DeviceBytes: plan.DeviceBytes}, nil
}

func (s *workloadServer) Setup(ctx context.Context, request *pluginpb.SetupRequest) (*pluginpb.SetupResponse, error) {
	if s.workload.Setup == nil {
		return nil, errors.New("the workload has no Setup")
	}
	job := jobOf(request.GetJob())
	store, err := rendezvous.Dial(ctx, rendezvous.Member{
		Address: request.GetStoreAddress(), Secret: request.GetStoreSecret(), Scope: request.GetStoreScope(),
		Rank: int(request.GetRank()), Size: job.WorldSize,
	})
	if err != nil {
		return nil, err
	}
	s.rank = &Rank{
		Job: job, Rank: int(request.GetRank()), LocalRank: int(request.GetLocalRank()), LocalSize: int(request.GetLocalSize()),
		DeviceOrdinal: int(request.GetDeviceOrdinal()), ScratchDir: request.GetScratchDir(), Store: store,
	}
	s.rank.Defer(func() error {
		_ = store.Close() // a cancelled call has closed it already
		return nil
	})
	if s.cases, err = s.workload.Setup(ctx, s.rank); err != nil {
		return nil, err
	}
	for _, name := range job.Cases {
		if _, err := s.find(name); err != nil {
			return nil, err
		}
	}
	return &pluginpb.SetupResponse{}, nil
}

func (s *workloadServer) find(name string) (Case, error) {
	if s.cases[name].Step == nil {
		return Case{}, fmt.Errorf("the workload's Setup returned no Step for case %q", name)
	}
	return s.cases[name], nil
}

func (s *workloadServer) Run(ctx context.Context, request *pluginpb.RunRequest) (*pluginpb.RunResponse, error) {
	c, err := s.find(request.GetCase())
	if err != nil {
		return nil, err
	}
	step := Step{count: int(request.GetSteps()), phases: map[string][]int64{}}
	response := &pluginpb.RunResponse{StepNs: make([]int64, step.count), Counters: map[string]int64{}}
	if request.Cpu != nil {
		defer stayOn(int(request.GetCpu()))()
	}
	if c.Align != nil {
		if err := c.Align(); err != nil {
			return nil, err
		}
	}
	for name, total := range s.rank.counters {
		response.Counters[name] = -int64(total())
	}
	for ; step.index < step.count; step.index++ {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		start := time.Now()
		step.mark = start
		if err := c.Step(&step); err != nil {
			return nil, err
		}
		response.StepNs[step.index] = int64(time.Since(start))
	}
	for name, total := range s.rank.counters {
		response.Counters[name] += int64(total())
	}
	for _, name := range slices.Sorted(maps.Keys(step.phases)) {
		response.Phases = append(response.Phases, &pluginpb.Phase{Name: name, StepNs: step.phases[name]})
	}
	return response, nil
}

// stayOn binds the calling thread alone, so that NCCL's threads and Verify keep the other CPUs.
// It only lessens noise, so a failure is ignored.
func stayOn(cpu int) (release func()) {
	var before, only unix.CPUSet
	if only.Set(cpu); unix.SchedGetaffinity(0, &before) != nil || unix.SchedSetaffinity(0, &only) != nil {
		return func() {}
	}
	return func() { _ = unix.SchedSetaffinity(0, &before) }
}

func (s *workloadServer) Verify(ctx context.Context, request *pluginpb.VerifyRequest) (*pluginpb.VerifyResponse, error) {
	c, err := s.find(request.GetCase())
	if err != nil || c.Verify == nil {
		return &pluginpb.VerifyResponse{}, err
	}
	return &pluginpb.VerifyResponse{Checked: true}, c.Verify(ctx)
}

func (s *workloadServer) Teardown(context.Context, *pluginpb.TeardownRequest) (*pluginpb.TeardownResponse, error) {
	var errs []error
	if s.rank != nil {
		for _, cleanup := range slices.Backward(s.rank.cleanups) {
			errs = append(errs, cleanup())
		}
	}
	s.rank, s.cases = nil, nil
	return &pluginpb.TeardownResponse{}, errors.Join(errs...)
}
