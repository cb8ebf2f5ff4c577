package host

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/pluginpb"
)

// Client is one process of a plugin, for the calls that come before and after a job's ranks.
type Client struct {
	*Group
	Description *pluginpb.Description

	callTimeout time.Duration
}

// Open starts one process of the plugin, outside any interposer, and asks for its description.
// The options' StartTimeout also bounds each call.
func Open(ctx context.Context, p Plugin, options Options) (*Client, error) {
	plan := launcher.Plan{Specs: make([]launcher.Spec, 1), Env: os.Environ()}

	group, err := Start(ctx, p, plan, options)
	if err != nil {
		return nil, err
	}

	return group.Describe(ctx, options.StartTimeout)
}

// Describe asks the group's first process for its description, and returns a client of that process.
// If the call fails, it kills the group.
func (g *Group) Describe(ctx context.Context, timeout time.Duration) (*Client, error) {
	client := &Client{Group: g, callTimeout: timeout}

	describe := client.workload().Describe
	if g.Plugin.Kind == Interposer {
		describe = client.interposer().Describe
	}

	description, err := call(ctx, client, describe, &pluginpb.DescribeRequest{})
	if err != nil {
		g.Kill()
		return nil, err
	}

	if err := checkDescription(g.Plugin.Kind, description); err != nil {
		g.Kill()
		return nil, fmt.Errorf("%s: %w", g.Plugin, err)
	}

	client.Description = description

	return client, nil
}

// Plan asks a workload how it would run a job, and returns its plan with the value of every parameter.
//
// On entry, job holds the parameters and the cases that the user gave. On return it is ready for Setup: it holds
// every parameter, and only the cases that will run. The plan's Cases also lists those that are skipped.
func (c *Client) Plan(ctx context.Context, job *pluginpb.Job) (*pluginpb.WorkloadPlan, Values, error) {
	onCPU := job.GetDevice() == "cpu"

	values, err := c.Resolve(job.GetParams(), onCPU)
	if err != nil {
		return nil, nil, err
	}

	job.Params = values.Text()

	plan, err := call(ctx, c, c.workload().Plan, job)
	if err != nil {
		return nil, nil, err
	}

	if err := checkPlan(plan); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", c.Plugin, err)
	}

	// The plan may replace values. A bad one is the plugin's fault, so it is no usage error.
	maps.Copy(job.Params, plan.GetParams())

	values, err = c.Resolve(job.Params, onCPU)
	if err != nil {
		return nil, nil, failure.Errorf(failure.Other, "a plan that contradicts its description: %w", err)
	}

	job.Params = values.Text()

	if len(plan.Cases) == 0 {
		plan.Cases = job.Cases
	}

	isSkipped := func(name string) bool { return plan.Skipped[name] != "" }
	job.Cases = slices.DeleteFunc(slices.Clone(plan.Cases), isSkipped)

	return plan, values, nil
}

// Prepare asks an interposer how to run a job under it.
func (c *Client) Prepare(ctx context.Context, request *pluginpb.PrepareRequest) (*pluginpb.Preparation, error) {
	preparation, err := call(ctx, c, c.interposer().Prepare, request)
	if err != nil {
		return nil, err
	}

	if err := checkPreparation(preparation); err != nil {
		return nil, fmt.Errorf("%s: %w", c.Plugin, err)
	}

	return preparation, nil
}

// Release tells an interposer that the job it prepared in scratchDir has ended.
func (c *Client) Release(ctx context.Context, scratchDir string) error {
	_, err := call(ctx, c, c.interposer().Release, &pluginpb.ReleaseRequest{ScratchDir: scratchDir})

	return err
}

func (c *Client) workload() pluginpb.WorkloadClient {
	return pluginpb.NewWorkloadClient(c.Conns[0])
}

func (c *Client) interposer() pluginpb.InterposerClient {
	return pluginpb.NewInterposerClient(c.Conns[0])
}

// rpc is a method of a gRPC client.
type rpc[Request, Response any] func(context.Context, Request, ...grpc.CallOption) (Response, error)

// call makes one call, bounded by the client's timeout, and explains its error.
func call[Request, Response any](
	ctx context.Context, client *Client, method rpc[Request, Response], request Request,
) (Response, error) {
	bounded, cancel := context.WithTimeout(ctx, client.callTimeout)
	defer cancel()

	response, err := method(bounded, request)
	if err != nil {
		return response, client.explain(ctx, err)
	}

	return response, nil
}

// explain turns the gRPC error of a call into an error for the user.
func (c *Client) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil || deadlinePassed(ctx) {
		<-ctx.Done()
		return context.Cause(ctx)
	}

	switch status.Code(err) {
	case codes.InvalidArgument:
		return failure.Usagef("%s: %s", c.Plugin, Message(err))
	case codes.DeadlineExceeded:
		return fmt.Errorf("%s: no answer within %s", c.Plugin, c.callTimeout)
	case codes.Unimplemented:
		return fmt.Errorf("%s: it does not serve that kind of plugin (%s); check the file's name",
			c.Plugin, Message(err))
	default:
		return c.Cause(err)
	}
}

// deadlinePassed reports whether ctx's deadline has passed. gRPC may notice that a moment before ctx does.
func deadlinePassed(ctx context.Context) bool {
	deadline, hasDeadline := ctx.Deadline()

	return hasDeadline && !time.Now().Before(deadline)
}
