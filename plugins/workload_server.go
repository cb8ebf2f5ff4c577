package plugins

import (
	"context"
	"errors"
	"fmt"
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
	return &pluginpb.WorkloadPlan{Params: plan.Params, Skipped: plan.Skipped, DeviceBytes: plan.DeviceBytes, Cases: plan.Cases, Steps: int64(plan.Steps)}, nil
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
	response := &pluginpb.SetupResponse{Work: map[string]*pluginpb.Work{}}
	for _, name := range job.Cases {
		c, err := s.find(name)
		if err != nil {
			return nil, err
		} else if c.Work != (Work{}) {
			response.Work[name] = &pluginpb.Work{Flops: c.Work.FLOPs, RecomputedFlops: c.Work.RecomputedFLOPs, Precision: c.Work.Precision}
		}
	}
	return response, nil
}

func (s *workloadServer) find(name string) (Case, error) {
	if s.cases[name].Step == nil {
		return Case{}, fmt.Errorf("the workload's Setup returned no Step for case %q", name)
	}
	return s.cases[name], nil
}

func (s *workloadServer) Run(ctx context.Context, request *pluginpb.RunRequest) (*pluginpb.RunResponse, error) {
	if request.Cpu != nil {
		defer stayOn(int(request.GetCpu()))()
	}
	b, err := s.beginBatch(request.GetCase(), request.GetSteps(), request.GetDelayNs())
	if err != nil {
		return nil, err
	}
	for range request.GetSteps() {
		if err := b.next(ctx); err != nil {
			return nil, err
		}
	}
	return b.response(), nil
}

func (s *workloadServer) beginBatch(name string, steps, delayNS int64) (*batch, error) {
	c, err := s.find(name)
	if err == nil && c.Align != nil {
		err = c.Align()
	}
	if err != nil {
		return nil, err
	}
	return newBatch(s.rank, name, c, int(steps), time.Duration(delayNS)), nil
}

func (s *workloadServer) Trace(ctx context.Context, request *pluginpb.TraceRequest) (*pluginpb.TraceResponse, error) {
	if s.rank == nil || s.rank.profiler == nil {
		return nil, status.Error(codes.Unimplemented, "it opens no device through gorun's SDK")
	}
	b, err := s.beginBatch(request.GetCase(), request.GetSteps()+1, request.GetDelayNs())
	if err != nil {
		return nil, err
	}
	warnings, err := s.rank.profiler.Trace(ctx, Trace{
		Path: request.GetPath(), Steps: int(request.GetSteps()), MaxEvents: int(request.GetMaxEvents()),
		ClockOffset: time.Duration(request.GetClockOffsetNs()),
	}, func() error { return b.next(ctx) })
	return &pluginpb.TraceResponse{Warnings: warnings}, err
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
	err = c.Verify(ctx)
	if wrong, isCounted := errors.AsType[*WrongValues](err); isCounted {
		return &pluginpb.VerifyResponse{Checked: true, Wrong: err.Error(), WrongValues: wrong.Count}, nil
	}
	return &pluginpb.VerifyResponse{Checked: true}, err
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
