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
	timeout     time.Duration
}

// Open starts the plugin, outside any interposer, and has it describe itself. The options'
// StartTimeout bounds each call too.
func Open(ctx context.Context, p Plugin, options Options) (*Client, error) {
	group, err := Start(ctx, p, launcher.Plan{Specs: make([]launcher.Spec, 1), Env: os.Environ()}, options)
	if err != nil {
		return nil, err
	}
	return group.Describe(ctx, options.StartTimeout)
}

// Describe has the group's first process describe itself, and kills the group if it cannot.
func (g *Group) Describe(ctx context.Context, timeout time.Duration) (_ *Client, err error) {
	c := &Client{Group: g, timeout: timeout}
	describe := c.workload().Describe
	if g.Plugin.Kind == Interposer {
		describe = c.interposer().Describe
	}
	c.Description, err = call(ctx, c, describe, &pluginpb.DescribeRequest{}, func(d *pluginpb.Description) error {
		return checkDescription(g.Plugin.Kind, d)
	})
	if err != nil {
		g.Kill()
		return nil, err
	}
	return c, nil
}

func (c *Client) workload() pluginpb.WorkloadClient { return pluginpb.NewWorkloadClient(c.Conns[0]) }

func (c *Client) interposer() pluginpb.InterposerClient {
	return pluginpb.NewInterposerClient(c.Conns[0])
}

// Plan asks a workload what it makes of a job, which holds the user's parameters and the cases asked for.
// It completes the job for Setup: with every parameter's value, and the cases that will run. The
// plan's cases are all of them, the skipped too.
func (c *Client) Plan(ctx context.Context, job *pluginpb.Job) (*pluginpb.WorkloadPlan, Values, error) {
	onCPU := job.GetDevice() == "cpu"
	values, err := c.Resolve(job.GetParams(), onCPU)
	if err != nil {
		return nil, nil, err
	}
	job.Params = values.Text()
	plan, err := call(ctx, c, c.workload().Plan, job, checkPlan)
	if err != nil {
		return nil, nil, err
	}
	maps.Copy(job.Params, plan.GetParams())
	if values, err = c.Resolve(job.Params, onCPU); err != nil {
		return nil, nil, failure.Errorf(failure.Other, "a plan that contradicts its description: %w", err)
	}
	if job.Params = values.Text(); len(plan.Cases) == 0 {
		plan.Cases = job.Cases
	}
	job.Cases = slices.DeleteFunc(slices.Clone(plan.Cases), func(name string) bool { return plan.Skipped[name] != "" })
	return plan, values, nil
}

// Prepare asks an interposer how to run a job under it.
func (c *Client) Prepare(ctx context.Context, request *pluginpb.PrepareRequest) (*pluginpb.Preparation, error) {
	return call(ctx, c, c.interposer().Prepare, request, checkPreparation)
}

// Release tells an interposer that the job it prepared in scratchDir has ended.
func (c *Client) Release(ctx context.Context, scratchDir string) error {
	_, err := call(ctx, c, c.interposer().Release, &pluginpb.ReleaseRequest{ScratchDir: scratchDir}, nil)
	return err
}

func call[Request, Response any](ctx context.Context, c *Client,
	method func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request, check func(Response) error,
) (Response, error) {
	bounded, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	response, err := method(bounded, request)
	switch {
	case err == nil && check != nil:
		if err = check(response); err != nil {
			err = fmt.Errorf("%s: %w", c.Plugin, err)
		}
	case err == nil:
	case ctx.Err() != nil || isDue(ctx):
		<-ctx.Done()
		err = context.Cause(ctx)
	case status.Code(err) == codes.InvalidArgument:
		err = failure.Usagef("%s: %s", c.Plugin, Message(err))
	case status.Code(err) == codes.DeadlineExceeded:
		err = fmt.Errorf("%s: no answer within %s", c.Plugin, c.timeout)
	case status.Code(err) == codes.Unimplemented:
		err = fmt.Errorf("%s: it does not serve that kind of plugin (%s); check the file's name", c.Plugin, Message(err))
	default:
		err = c.Cause(err)
	}
	return response, err
}

// isDue reports a deadline that has passed, which gRPC may notice a moment before the context does.
func isDue(ctx context.Context) bool {
	deadline, has := ctx.Deadline()
	return has && !time.Now().Before(deadline)
}
