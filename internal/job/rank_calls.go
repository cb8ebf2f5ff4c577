package job

import (
	"context"
	"path"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/gorun/gorun/internal/job/stacks"
	"github.com/gorun/gorun/plugins/pluginpb"
)

// rankCalls follows the harness's calls to a workload's ranks. A workload prints nothing, so these are its sign of
// life. They also show which ranks are stuck, whatever language the plugin is in.
type rankCalls struct {
	ranks    []*followedConn // by local rank
	finished atomic.Uint64
}

func newRankCalls(conns []*grpc.ClientConn) *rankCalls {
	calls := &rankCalls{}
	for _, conn := range conns {
		calls.ranks = append(calls.ranks, &followedConn{ClientConn: conn, finished: &calls.finished})
	}

	return calls
}

type followedConn struct {
	*grpc.ClientConn

	finished *atomic.Uint64
	current  atomic.Pointer[stacks.Progress] // nil between calls
}

func (c *followedConn) Invoke(ctx context.Context, method string, request, reply any, opts ...grpc.CallOption) error {
	c.current.Store(&stacks.Progress{Call: describeCall(method, request)})

	defer c.finished.Add(1)
	defer c.current.Store(nil)

	return c.ClientConn.Invoke(ctx, method, request, reply, opts...)
}

func (c *followedConn) progress() *stacks.Progress {
	if current := c.current.Load(); current != nil {
		return current
	}

	return &stacks.Progress{}
}

func describeCall(method string, request any) string {
	switch request := request.(type) {
	case *pluginpb.SetupRequest:
		return "set-up"
	case *pluginpb.RunRequest:
		return "a step of case " + request.GetCase()
	case *pluginpb.TraceRequest:
		return "the trace of case " + request.GetCase()
	case *pluginpb.VerifyRequest:
		return "the verification of case " + request.GetCase()
	default:
		return strings.ToLower(path.Base(method))
	}
}
