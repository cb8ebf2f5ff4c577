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
	progress progress

	// These are set from Setup until Teardown.
	rank  *Rank
	cases map[string]Case
}

func (s *workloadServer) Describe(context.Context, *pluginpb.DescribeRequest) (*pluginpb.Description, error) {
	cases := s.workload.Cases
	if len(cases) == 0 {
		cases = []string{s.workload.Name}
	}

	return &pluginpb.Description{
		Name:    s.workload.Name,
		Summary: s.workload.Summary,
		Params:  describeParams(s.workload.Params),
		Cases:   cases,
	}, nil
}

func (s *workloadServer) Plan(_ context.Context, job *pluginpb.Job) (*pluginpb.WorkloadPlan, error) {
	if s.workload.Plan == nil {
		return &pluginpb.WorkloadPlan{}, nil
	}

	plan, err := s.workload.Plan(jobFromProto(job))
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}

	return &pluginpb.WorkloadPlan{
		Params:      plan.Params,
		Skipped:     plan.Skipped,
		DeviceBytes: plan.DeviceBytes,
		Cases:       plan.Cases,
		Steps:       int64(plan.Steps),
	}, nil
}

func jobFromProto(job *pluginpb.Job) Job {
	return Job{
		Params:    job.GetParams(),
		Cases:     job.GetCases(),
		OnCPU:     job.GetDevice() == "cpu",
		WorldSize: int(job.GetWorldSize()),
		Nodes:     int(job.GetNodes()),
	}
}

func (s *workloadServer) Setup(ctx context.Context, request *pluginpb.SetupRequest) (*pluginpb.SetupResponse, error) {
	if s.workload.Setup == nil {
		return nil, errors.New("the workload has no Setup")
	}

	rank, err := joinJob(ctx, request)
	if err != nil {
		return nil, err
	}

	s.rank = rank // from here on, Teardown runs its clean-ups

	s.cases, err = s.workload.Setup(ctx, rank)
	if err != nil {
		return nil, err
	}

	if collectives := rank.counters["collectives"]; collectives != nil {
		s.progress.collectives.Store(&collectives)
	}

	return s.declaredWork(request.GetJob().GetCases())
}

// joinJob connects to the job's store, and returns this process's rank.
func joinJob(ctx context.Context, request *pluginpb.SetupRequest) (*Rank, error) {
	job := jobFromProto(request.GetJob())

	store, err := rendezvous.Dial(ctx, rendezvous.Member{
		Address: request.GetStoreAddress(),
		Secret:  request.GetStoreSecret(),
		Scope:   request.GetStoreScope(),
		Rank:    int(request.GetRank()),
		Size:    job.WorldSize,
	})
	if err != nil {
		return nil, err
	}

	rank := &Rank{
		Job:           job,
		Rank:          int(request.GetRank()),
		LocalRank:     int(request.GetLocalRank()),
		LocalSize:     int(request.GetLocalSize()),
		DeviceOrdinal: int(request.GetDeviceOrdinal()),
		ScratchDir:    request.GetScratchDir(),
		Store:         store,
	}

	rank.Defer(func() error {
		_ = store.Close() // a cancelled call has closed it already
		return nil
	})

	return rank, nil
}

// declaredWork checks that Setup returned each of the cases, and collects the work of those that declare it.
func (s *workloadServer) declaredWork(caseNames []string) (*pluginpb.SetupResponse, error) {
	response := &pluginpb.SetupResponse{Work: map[string]*pluginpb.Work{}}

	for _, name := range caseNames {
		c, err := s.findCase(name)
		if err != nil {
			return nil, err
		}

		if c.Work == (Work{}) {
			continue
		}

		response.Work[name] = &pluginpb.Work{
			Flops:           c.Work.FLOPs,
			RecomputedFlops: c.Work.RecomputedFLOPs,
			Precision:       c.Work.Precision,
		}
	}

	return response, nil
}

func (s *workloadServer) findCase(name string) (Case, error) {
	c := s.cases[name]
	if c.Step == nil {
		return Case{}, fmt.Errorf("the workload's Setup returned no Step for case %q", name)
	}

	return c, nil
}

func (s *workloadServer) Run(ctx context.Context, request *pluginpb.RunRequest) (*pluginpb.RunResponse, error) {
	if request.Cpu != nil {
		unpin := pinThread(int(request.GetCpu()))
		defer unpin()
	}

	batch, err := s.beginBatch(request.GetCase(), request.GetSteps(), request.GetDelayNs())
	if err != nil {
		return nil, err
	}

	for range request.GetSteps() {
		s.progress.steps.Add(1)

		if err := batch.runStep(ctx); err != nil {
			return nil, err
		}
	}

	return batch.response(), nil
}

// pinThread binds only the calling thread to a CPU, so that NCCL's threads keep the other CPUs.
// Pinning only reduces noise, so a failure is ignored.
func pinThread(cpu int) (unpin func()) {
	var original unix.CPUSet
	if err := unix.SchedGetaffinity(0, &original); err != nil {
		return func() {}
	}

	var pinned unix.CPUSet
	pinned.Set(cpu)
	_ = unix.SchedSetaffinity(0, &pinned)

	return func() { _ = unix.SchedSetaffinity(0, &original) }
}

func (s *workloadServer) beginBatch(caseName string, steps, delayNS int64) (*batch, error) {
	c, err := s.findCase(caseName)
	if err != nil {
		return nil, err
	}

	if c.Align != nil {
		if err := c.Align(); err != nil {
			return nil, err
		}
	}

	return newBatch(s.rank, caseName, c.Step, int(steps), time.Duration(delayNS)), nil
}

func (s *workloadServer) Trace(ctx context.Context, request *pluginpb.TraceRequest) (*pluginpb.TraceResponse, error) {
	if s.rank == nil || s.rank.profiler == nil {
		return nil, status.Error(codes.Unimplemented, "it opens no device through gorun's SDK")
	}

	const warmUpSteps = 1

	batch, err := s.beginBatch(request.GetCase(), warmUpSteps+request.GetSteps(), request.GetDelayNs())
	if err != nil {
		return nil, err
	}

	trace := Trace{
		Path:        request.GetPath(),
		Steps:       int(request.GetSteps()),
		MaxEvents:   int(request.GetMaxEvents()),
		ClockOffset: time.Duration(request.GetClockOffsetNs()),
	}

	warnings, err := s.rank.profiler.Trace(ctx, trace, func() error { return batch.runStep(ctx) })

	return &pluginpb.TraceResponse{Warnings: warnings}, err
}

func (s *workloadServer) Verify(
	ctx context.Context, request *pluginpb.VerifyRequest,
) (*pluginpb.VerifyResponse, error) {
	c, err := s.findCase(request.GetCase())
	if err != nil {
		return nil, err
	}

	if c.Verify == nil {
		return &pluginpb.VerifyResponse{Checked: false}, nil
	}

	err = c.Verify(ctx)
	if wrong, isCounted := errors.AsType[*WrongValues](err); isCounted {
		return &pluginpb.VerifyResponse{Checked: true, Wrong: err.Error(), WrongValues: wrong.Count}, nil
	}

	return &pluginpb.VerifyResponse{Checked: true}, err
}

func (s *workloadServer) Teardown(context.Context, *pluginpb.TeardownRequest) (*pluginpb.TeardownResponse, error) {
	if s.rank == nil {
		return &pluginpb.TeardownResponse{}, nil
	}

	var errs []error
	for _, cleanup := range slices.Backward(s.rank.cleanups) {
		errs = append(errs, cleanup())
	}

	s.rank = nil
	s.cases = nil

	return &pluginpb.TeardownResponse{}, errors.Join(errs...)
}
