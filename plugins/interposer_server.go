package plugins

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gorun/gorun/plugins/pluginpb"
)

// interposerServer adapts an Interposer to gRPC. Its methods run one at a time, on the plugin's thread.
type interposerServer struct {
	pluginpb.UnimplementedInterposerServer
	interposer Interposer
}

func (s *interposerServer) Describe(context.Context, *pluginpb.DescribeRequest) (*pluginpb.Description, error) {
	description := &pluginpb.Description{
		Name:        s.interposer.Name,
		Summary:     s.interposer.Summary,
		Params:      describeParams(s.interposer.Options),
		Model:       s.interposer.Model,
		GpuFeatures: s.interposer.GPUFeatures,
	}

	if s.interposer.Library != nil {
		description.Library = s.interposer.Library()
	}

	return description, nil
}

func (s *interposerServer) Prepare(
	ctx context.Context, request *pluginpb.PrepareRequest,
) (*pluginpb.Preparation, error) {
	if s.interposer.Prepare == nil {
		return nil, errors.New("the interposer has no Prepare")
	}

	preparation, err := s.interposer.Prepare(ctx, Request{
		Options:        request.GetOptions(),
		MemoryBytes:    request.GetMemoryBytes(),
		ComputePercent: int(request.GetComputePercent()),
		ScratchDir:     request.GetScratchDir(),
		Priority:       request.GetPriority(),
		Burst:          request.GetBurst(),
		Swap:           request.GetSwap(),
	})
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}

	return &pluginpb.Preparation{
		Preload:  preparation.Preload,
		Env:      preparation.Env,
		Warnings: preparation.Warnings,
		Symptoms: preparation.Symptoms,
	}, nil
}

func (s *interposerServer) Release(
	ctx context.Context, request *pluginpb.ReleaseRequest,
) (*pluginpb.ReleaseResponse, error) {
	if s.interposer.Release == nil {
		return &pluginpb.ReleaseResponse{}, nil
	}

	return &pluginpb.ReleaseResponse{}, s.interposer.Release(ctx, request.GetScratchDir())
}
