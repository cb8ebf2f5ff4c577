package plugins

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gorun/gorun/plugins/pluginpb"
)

// Interposer is something that sits between a job and the CUDA driver.
type Interposer struct {
	Name    string
	Summary string
	// Options are given as NAME:KEY=VALUE. gorun itself takes the key "as".
	Options []Param
	// Model marks an imitation of another interposer, which results then label as one.
	Model bool
	// Library is optional. It gives the path that `gorun list` shows, or "" if there is none.
	Library func() string
	// Prepare says how to run one job under the interposer. One plugin process may prepare many
	// jobs. Its error is the user's to mend: a limit that cannot be kept must be one.
	Prepare func(context.Context, Request) (Preparation, error)
	// Release is optional. It runs after the job's processes have ended, with the request's ScratchDir.
	Release func(ctx context.Context, scratchDir string) error
}

// Request is one job on one node.
type Request struct {
	Options Params
	// The limits for the whole job on each GPU; zero is none.
	MemoryBytes    int64
	ComputePercent int
	// ScratchDir is fresh and empty, and is removed after Release.
	ScratchDir string
}

// Preparation is what gorun applies to each rank.
type Preparation struct {
	// Preload lists libraries by absolute path. The run fails if one does not load.
	Preload  []string
	Env      map[string]string
	Warnings []string
	// Symptoms maps text that the library may write to standard error to the warning that it calls for.
	Symptoms map[string]string
}

type interposerServer struct {
	pluginpb.UnimplementedInterposerServer
	interposer Interposer
}

func (s *interposerServer) Describe(context.Context, *pluginpb.DescribeRequest) (*pluginpb.Description, error) {
	i := s.interposer
	description := &pluginpb.Description{Name: i.Name, Summary: i.Summary, Params: describeParams(i.Options), Model: i.Model}
	if i.Library != nil {
		description.Library = i.Library()
	}
	return description, nil
}

func (s *interposerServer) Prepare(ctx context.Context, request *pluginpb.PrepareRequest) (*pluginpb.Preparation, error) {
	if s.interposer.Prepare == nil {
		return nil, errors.New("the interposer has no Prepare")
	}
	p, err := s.interposer.Prepare(ctx, Request{
		Options: request.GetOptions(), MemoryBytes: request.GetMemoryBytes(),
		ComputePercent: int(request.GetComputePercent()), ScratchDir: request.GetScratchDir(),
	})
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return &pluginpb.Preparation{Preload: p.Preload, Env: p.Env, Warnings: p.Warnings, Symptoms: p.Symptoms}, nil
}

func (s *interposerServer) Release(ctx context.Context, request *pluginpb.ReleaseRequest) (*pluginpb.ReleaseResponse, error) {
	if s.interposer.Release == nil {
		return &pluginpb.ReleaseResponse{}, nil
	}
	return &pluginpb.ReleaseResponse{}, s.interposer.Release(ctx, request.GetScratchDir())
}
